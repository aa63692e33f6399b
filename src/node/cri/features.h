/* What the container runtime can do. A runtime skips the fields that it does not know, so the node
 * must not send one and hope. `traits` are those of runtime.h. */
#pragma once

#include "base/json.h"

enum feature {
    FEATURE_IMAGE_VOLUMES,
    FEATURE_IMAGE_SUBPATHS,
    FEATURE_RECURSIVE_READ_ONLY,
    FEATURE_USER_NAMESPACES,
};

/* `handler` is a RuntimeClass's, "" for the default one, or NULL for any. */
bool features_has(const json_t *traits, const char *handler, enum feature feature);
/* NULL if it has it; else a sentence that names the runtime, the feature and what that needs. */
const char *features_lack(const json_t *traits, const char *handler, enum feature feature);
/* Sets the fields of a Node's status that tell of features, as far as Kubernetes 1.`minor` has
 * them for good. */
void features_describe(json_t *node, const json_t *traits, int minor);
/* For `status.declaredFeatures`, which the scheduler and the API server check; NULL before 1.35. */
json_t *features_declared(int minor);
