/* Controllers and the objects that they control: finding, adopting and releasing them. */
#pragma once

#include "reconcile/reconciler.h"

struct controller_ref_manager {
    struct cache *owners, *children;
    struct cache_index *by_selector, *by_controller;
    /* Both may be NULL. An ignored child is neither adopted nor released; one that does not fit is
     * treated as if the selector missed it. */
    bool (*ignores)(struct span child);
    bool (*fits)(const json_t *owner, const char *child_name);
    const char *finalizer; /* for adopted children, or NULL */
};

/* Cheap to repeat: the indexes are shared. */
struct controller_ref_manager controller_ref_manager(struct cache *owners, struct cache *children);

/* The keys of the objects that name the owner with this UID as their controller. */
json_t *controller_ref_keys(const struct controller_ref_manager *refs, const char *namespace,
                            const char *owner_uid);
/* Plans to adopt the orphans that `owner` selects, and to release the children that it does not.
 * If there are any, returns NULL: stop there, for a new plan follows. Else as
 * `controller_ref_keys`. */
json_t *controller_ref_claim(struct plan *plan, const struct controller_ref_manager *refs,
                             const json_t *owner);

/* For a trigger on the children: queues the controller before and after the change, and the
 * owners that might adopt an orphan. */
void controller_ref_enqueue(struct reconciler *reconciler,
                            const struct controller_ref_manager *refs, struct cache_event *event);

/* The owner's `spec.selector` as a LabelSelector. */
const json_t *controller_ref_selector(const json_t *owner);
/* The owner reference with `controller: true` among an object's bytes; `len` is 0 if none. */
struct span controller_ref_of(struct span object);
