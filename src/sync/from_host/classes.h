/* The host's storage, ingress and snapshot classes, or those of --config if it may not be read. */
#pragma once

#include "sync/syncer.h"

extern const struct resource RES_INGRESS_CLASSES;

/* One of those three. */
void classes_start(struct syncer *syncer, const struct resource *resource);
/* As the tenant has it, or NULL. */
json_t *classes_get(const struct syncer *syncer, const struct resource *resource, const char *name);
/* As the host has it or, where that may not be read, as --config describes it; or NULL. */
json_t *classes_on_host(const struct syncer *syncer, const struct resource *resource,
                        const char *name);
/* Whether it keeps the data of what is deleted, by `classes_on_host` or else by the record. */
bool classes_retains(const struct syncer *syncer, const struct resource *resource,
                     const char *name);
/* Records on the ConfigMap OWN_NAME which of the host's storage or snapshot `classes` retain, for a
 * tenant that may not read them. If `classes` is NULL, the record of `stored` stays. */
void classes_record(json_t *config_map, const json_t *stored, const struct resource *resource,
                    const json_t *classes);
/* Whether the tenant made this class, for a controller of its own. */
bool classes_is_tenants(const json_t *class);
