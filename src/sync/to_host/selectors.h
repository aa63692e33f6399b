/* Label selectors, rewritten to select on the host just what they select in the tenant. */
#pragma once

#include "sync/syncer.h"

/* Selects pods of one tenant namespace, or with NULL of the whole tenant. NULL stays NULL. */
json_t *selector_to_host(const struct syncer *syncer, const json_t *selector,
                         const char *namespace);
/* Narrows the result of that to the pods whose namespaces match `namespace_selector`. */
void selector_require_namespaces(json_t *host_selector, const json_t *namespace_selector);
/* For a Service's plain map of labels. Empty gives NULL. */
json_t *selector_map_to_host(const struct syncer *syncer, const json_t *labels,
                             const char *namespace);
