/* The manifests that a tenant starts with: named texts of YAML, each with Kubernetes objects. */
#pragma once

#include "base/json.h"

#define MANIFESTS_KEY "config.manifests"

enum {
    /* Of all together. A tenant's ConfigMap holds them twice, and may have 1 MiB. */
    MANIFESTS_MAX_BYTES = 256 << 10
};

/* The objects in `text`, without what a server adds to one that it stores. Errors name the line. */
json_t *manifests_parse(const char *text, size_t len, struct err *err);

/* The rest take the value of the key `manifests`. */

/* As a row's `check`. */
const char *manifests_check(const json_t *manifests);
/* Of checked ones: {manifest, once, object} for each object, in the order in which to apply them.
 * Each object has a namespace, whether or not its kind has any. */
json_t *manifests_objects(const json_t *manifests);
/* NULL if there are none. */
const char *manifests_digest(const json_t *manifests);
