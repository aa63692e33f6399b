#pragma once

#include "base/json.h"

/* The pod that the manifest in `path` describes on that node, with the defaults that an API server
 * would give it and a UID hashed from all three. NULL if it is no pod that can run by itself. */
json_t *static_pod_from(const json_t *manifest, const char *path, const char *node_name,
                        struct err *err);
/* Whether it has the form of such a UID, which no API server's has. */
bool static_pod_is_uid(const char *uid);
