/* What the host gets of a route: only granted Gateways, granted names and the tenant's Services. */
#pragma once

#include "sync/to_host/translation.h"

/* Every field of a route that names a Service. */
#define ROUTE_BACKENDS                                                                             \
    "spec.rules[].backendRefs[] spec.rules[].filters[].requestMirror.backendRef "                  \
    "spec.rules[].filters[].externalAuth.backendRef "                                              \
    "spec.rules[].backendRefs[].filters[].requestMirror.backendRef "                               \
    "spec.rules[].backendRefs[].filters[].externalAuth.backendRef"

enum route_parent {
    PARENT_TENANTS, /* its own Gateway, or another kind: for a controller in the tenant */
    PARENT_GRANTED,
    PARENT_UNKNOWN,
};

void route_translate(struct translation *translation);

/* `parent` is one of the original's parentRefs. */
enum route_parent route_parent_of(const struct translation *translation, const json_t *parent);
/* The key of what a parent or a backend of `route` names. */
const char *route_target(const json_t *route, const json_t *reference);
/* Why a parent that is PARENT_UNKNOWN has no effect. */
const char *route_not_granted(const struct translation *translation, const json_t *parent);
/* Whether a backend of the original is in its namespace, or a ReferenceGrant allows it. */
bool route_may_use(const struct translation *translation, const json_t *backend);
/* Whether the configuration has a rule in that list of custom resources for this kind. */
bool route_has_rule(const json_t *config, const char *list, const char *group, const char *kind);
