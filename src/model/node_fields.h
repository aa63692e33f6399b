/* A stand-in Node has two writers. sublet records which fields it copied from the host's Node, and
 * the rest are the tenant's own. */
#pragma once

#include "base/json.h"

bool node_is_stand_in(const json_t *node);
/* Marks `wanted`, which has only the host's fields, as a stand-in. Returns `node`, the stored one
 * or NULL, with the spec and status of `wanted` in place of all that is not the tenant's own. */
json_t *node_merge(const json_t *node, json_t *wanted);

/* Of a stand-in. */
json_t *node_own_labels(const json_t *node);
bool node_owns_resource(const json_t *node, const char *name);
bool node_has_own_fields(const json_t *node);
/* With the taint of the tenant's cordon. All of them, for a Node that is no stand-in. */
json_t *node_own_taints(const json_t *node);
