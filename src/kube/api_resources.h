/* Every kind that a server lists, read once and by the form of discovery that all versions have. */
#pragma once

#include "kube/session.h"

/* Each as {id, apiVersion, kind, plural, namespaced, verbs, names}, in its preferred version.
 * `id` is "pods" or "deployments.apps", and `names` are the words that kubectl takes for it.
 * Adds {kind, reason} to `broken`, which may be NULL, for each group that cannot be read. */
json_t *kinds_discover(struct session *session, json_t *broken, struct err *err);
/* Its two steps, for a caller that reads by itself: the group versions in the reply to /apis, each
 * group's best first, and the new kinds in the reply for one of them. */
json_t *kinds_versions(const json_t *groups);
void kinds_add(json_t *kinds, const char *api_version, const json_t *served);
/* By any of its names, in any case, with or without ".GROUP". */
json_t *kinds_find(const json_t *kinds, const char *word);
/* It points into `kind`. */
struct resource kinds_resource(const json_t *kind);
