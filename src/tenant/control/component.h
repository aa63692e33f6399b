/* A program of upstream's control plane that is a client of the tenant's API server. */
#pragma once

#include "tenant/tenant.h"

struct component_kind {
    const char *name;       /* without "kube-"; its certificates are NAME and NAME-serving */
    const char *extra_args; /* the key of a list in the configuration */
    /* The program, and the flags that only it has. */
    json_t *(*command)(struct tenant *tenant);
};

struct component;

/* Sets `*component` also on failure. The other calls take NULL, for one that is not wanted. */
bool component_new(struct component **component, const struct component_kind *kind,
                   struct tenant *tenant, struct err *err);
void component_free(struct component *component);
void component_start(struct component *component, struct tenant *tenant, tenant_done done);
void component_stop(struct component *component, struct tenant *tenant, tenant_done done);
