/* What DNS knows of the tenant's Services: a few short strings for each, and no pointer into any
 * cache, so that it goes on answering while the API server is stopped. A zeroed one is empty. */
#pragma once

#include "base/json.h"
#include "base/map.h"

/* Of a Service, or of one of its EndpointSlices. Both lists are separated by spaces. */
struct dns_group {
    struct dns_group *next;
    char *slice;   /* its name; NULL for the Service itself */
    char *targets; /* "IP" or "IP=HOSTNAME", after a "!" if not ready */
    char *ports;   /* "_NAME._PROTOCOL=NUMBER" */
};

struct dns_service {
    struct dns_group *own; /* NULL while there are only slices */
    struct dns_group *slices;
    char *external_name;
    bool is_headless, publishes_unready;
};

struct dns_table {
    struct map services;   /* "NAME.NAMESPACE" -> struct dns_service */
    struct map namespaces; /* NAMESPACE -> its number of entries above */
    /* Unless NULL, told of each entry that is about to change. */
    void (*on_change)(void *arg, const char *key);
    void *arg;
};

/* An object that is passed to a `remove` is its last state. */
void dns_table_put_service(struct dns_table *table, const json_t *object);
void dns_table_remove_service(struct dns_table *table, const json_t *object);
void dns_table_put_slice(struct dns_table *table, const json_t *slice);
void dns_table_remove_slice(struct dns_table *table, const json_t *slice);
void dns_table_clear(struct dns_table *table);

/* One entry, for another table. NULL stands for none. */
json_t *dns_table_export(const struct dns_table *table, const char *key);
void dns_table_import(struct dns_table *table, const char *key, const json_t *entry);

struct dns_target {
    const char *ip;
    const char *hostname; /* its own, or else its address with dashes */
};

/* Steps through a group's `targets`, skipping those that `service` does not publish. */
bool dns_next_target(const struct dns_service *service, const char **rest,
                     struct dns_target *target);
