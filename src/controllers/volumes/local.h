/* What the planners of local storage share. A folder's handle is "NODE/NAME". */
#pragma once

#include "contract/folder_order.h"
#include "controllers/registry.h"
#include "model/binding.h"

/* The provisioner, the snapshot driver, and on its volumes an annotation (the folder's handle) and
 * a finalizer. */
#define LOCAL_DRIVER NAMES_DOMAIN "/folder"
/* On a content: the size of the volume that it copies. */
#define ANNOTATION_SIZE NAMES_DOMAIN "/size"

struct local_storage {
    struct executor *executor;
    struct cache *claims, *volumes, *classes, *nodes, *orders;
    struct cache *snapshots, *contents, *snapshot_classes;
    struct cache_index *orders_by_owner, *waiting_claims, *snapshots_by_need;
};

void provision_start(struct local_storage *self);
void reclaim_start(struct local_storage *self);
void snapshot_start(struct local_storage *self);
void content_start(struct local_storage *self);
void local_definitions_install(const struct controllers *controllers);

/* The handle of a volume that is a folder, else NULL. */
const char *local_volume_handle(const json_t *volume);

/* orders.c. An order belongs to a claim, a volume or a content, whose planner alone writes it. */
struct folder_request {
    const json_t *owner;
    const char *action, *handle;
    const char *source; /* the name of the folder to copy, or NULL */
};

/* Watches `owners`, and queues the one among them that owns an order that changes. */
void orders_watch(struct local_storage *self, struct reconciler *reconciler, struct cache *owners);
json_t *orders_of(const struct local_storage *self, const struct cache *owners, const char *key);
/* True once it is done. Otherwise `*failure` is why it cannot be for now, or NULL. A removal on a
 * node that is gone counts as done. */
bool orders_place(struct plan *plan, const struct local_storage *self,
                  struct folder_request request, const char **failure);
/* Ends an order whose owner no longer wants it, after removing what it may have made. */
void orders_withdraw(struct plan *plan, const struct local_storage *self, const json_t *order);

/* placement.c */
struct placement {
    const char *node, *source; /* as in a request */
    const char *obstacle;      /* if there is no node: why, or NULL if that is not ours to say */
};

struct placement placement_of(const struct local_storage *self, const json_t *claim,
                              const json_t *class);

/* content.c */
/* The key of the snapshot that a content names. */
const char *content_snapshot_key(const json_t *content);
/* Sets status.error in `desired`, or removes it for NULL. An unchanged error keeps its time. */
void content_set_error(const struct plan *plan, json_t *desired, const char *message);
