/* The fields of a pod that name another object in its namespace. */
#pragma once

#include "base/json.h"

/* Each as {kind, name, holder, field}; `holder[field]` is the name itself, within `pod`. */
json_t *pod_references(const json_t *pod);
/* A cache index: a `references_key` for each. */
void pod_index_references(const json_t *pod, json_t *values);

/* What stands for the object at `key` in an index of references. */
const char *references_key(const char *kind, const char *key);
