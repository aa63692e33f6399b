/* What a tenant's pod may not ask of the host (docs/reference/security.md). */
#pragma once

#include "base/json.h"

#define TOLERATIONS "isolation.pods.tolerations"

/* Each violation is {field, problem}, with the field's path starting at `path`. */
json_t *pod_violations(const json_t *config, const json_t *spec, const char *path);
json_t *pod_container_violations(const json_t *config, const json_t *container, const char *path);
/* One sentence that names them all; NULL if there are none. */
const char *pod_violations_text(const json_t *violations);

/* Whether the configured list at `path` holds `value`, or "*". */
bool pod_rule_allows(const json_t *config, const char *path, const char *value);
