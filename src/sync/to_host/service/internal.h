/* What the files of this folder share. */
#pragma once

#include "model/own_services.h"
#include "sync/copy.h"

#define SERVICE_ADDRESSES "spec.clusterIP spec.clusterIPs spec.ipFamilies"
#define SERVICE_OWNED COPY_METADATA " spec"

struct services {
    struct syncer *syncer;
    struct pair pair;
    struct reconciler *reconciler;
};

/* On a copy that was written for a request which the tenant has yet to store, and may refuse. */
struct pending {
    int64_t since;
    const char *request;
    int64_t version; /* the resourceVersion that the request replaces; 0 for a create */
};

/* spec.c */
bool service_is_external(const json_t *service);
bool service_is_headless(const json_t *service);
bool service_has_node_ports(const json_t *service);
/* Whether each port that has none is given one. */
bool service_gets_node_ports(const json_t *service);
bool service_has_health_port(const json_t *service);
/* The port of `service` that has the number and protocol of `port`. */
json_t *service_find_port(const json_t *service, const json_t *port);
/* Whether one would have to change an address, which no server allows, to become the other. */
bool service_addresses_clash(const json_t *a, const json_t *b);
/* Both take from `from`, which may be NULL, and remove what it lacks. */
void service_take_addresses(json_t *service, const json_t *from);
void service_take_node_ports(json_t *service, const json_t *from);
/* Writes 0 where the host is to choose. Had the port been left out, the executor would learn that
 * the host adds it, and never ask for its removal. */
void service_ask_for_node_ports(json_t *service);
bool service_read_pending(const json_t *copy, struct pending *pending);
void service_set_pending(json_t *copy, struct pending pending);

/* translate.c */
bool service_goes_down(const struct syncer *syncer, const json_t *service);
/* `plan`, for warnings, and the present `copy` may be NULL. */
json_t *service_to_host(struct plan *plan, const struct syncer *syncer, const json_t *service,
                        const json_t *copy);
json_t *service_empty_selector(const struct syncer *syncer);
/* What isolation forbids in `service`, as an object from fields to reasons. */
json_t *service_forbidden(const json_t *config, const json_t *service);

/* refusal.c */
struct denial {
    int code;
    const char *reason, *message;
    const json_t *causes; /* in the host's names, or NULL */
};

/* Whether another Service holds the address or the port. */
bool refusal_is_taken(const json_t *failure);
bool refusal_blames_address(const json_t *failure);
bool refusal_blames_node_port(const json_t *failure);
/* What the client is told. `refusal` is NULL if the time ran out; so is `failure` if the host had
 * not failed by then. */
struct denial refusal_denial(const json_t *failure, const char *refusal);

/* repair.c: for a Service whose addresses or node ports the host did not choose. */
bool repair_is_needed(const json_t *service);
/* What `service` is meant to be, with the host's values wherever its own were refused. */
json_t *repair_intent(const json_t *service, const json_t *copy);
/* True if it plans anything, which then comes before all else. */
bool repair_detect(struct plan *plan, const struct services *services, const json_t *service,
                   const json_t *copy);
/* Once the copy is up to date. */
void repair_finish(struct plan *plan, const struct services *services, const json_t *service,
                   const json_t *copy);

void allocate_start(struct services *services);
void service_slices_start(struct services *services);
