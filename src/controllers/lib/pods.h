/* What the controllers that run pods have in common. */
#pragma once

#include "base/int.h"
#include "reconcile/plan.h"

enum {
    /* A plan holds every reply until it ends, so larger changes take several plans. */
    PODS_PER_PLAN = 63,
    /* No controller keeps more pods than this. */
    PODS_PER_OWNER = 10000,
};

/* A new pod with `owner` as its controller, and "OWNER-" as its generateName. */
json_t *pods_from_template(const json_t *owner, const json_t *template);

/* Plans to create `pod`, the `nth` of this plan from 0, and its SuccessfulCreate Event. Creates go
 * in batches of 1, 2, 4..., so that a template that is refused costs one request. A failure stops
 * the batches but not the actions after them. Keep `nth` below PODS_PER_PLAN. */
void pods_create(struct plan *plan, struct cache *pods, const json_t *owner, const json_t *pod,
                 size_t nth);
/* Likewise `count` copies. The batches go on doubling from the `existing` ones. */
void pods_create_like(struct plan *plan, struct cache *pods, const json_t *owner, const json_t *pod,
                      size_t count, size_t existing);
/* Likewise to delete a pod; all deletes of a plan go at once. */
void pods_delete(struct plan *plan, struct cache *pods, const json_t *owner, const char *key,
                 size_t nth);
/* The `alongside` of the `nth` action in batches of 1, 2, 4... */
bool pods_in_same_batch(size_t nth);

/* Whether a plan with that many pod `writes` is to write the owner's status too. Mostly it is left
 * to the next plan, which sees their outcome. */
bool pods_status_is_due(const struct plan *plan, size_t writes);
/* If `wanted` is above PODS_PER_OWNER: warns once, and returns the message. Else NULL. */
const char *pods_check_limit(struct plan *plan, const json_t *owner, int64_t wanted);
/* A number, or a percentage of `total` such as "25%". Anything else is 0. */
int64_t pods_share(const json_t *value, int64_t total, bool round_up);

/* An object with only the identity of the one at `key`: enough to delete it, without a parse. */
json_t *pods_stub(const struct cache *cache, const char *key);

enum pod_phase {
    POD_PENDING,
    POD_UNKNOWN,
    POD_RUNNING,
    POD_SUCCEEDED,
    POD_FAILED
};

/* The facts that controllers count by, read without a parse. */
struct pod_brief {
    const char *key, *node;
    struct span metadata, status; /* lent only while the planner runs */
    enum pod_phase phase;
    bool deleting, ready;
    int64_t created, ready_since;
};

/* One for each key, in scratch memory. */
struct pod_brief *pods_brief(const struct cache *pods, const json_t *keys);
/* Whether a change shows in a brief, or in whom the pod belongs to. Most status updates do not. */
bool pods_brief_changed(const struct cache_event *event);
bool pod_brief_finished(const struct pod_brief *pod);
/* Ready for at least `min_ready_seconds`. If only time is missing, plans again for then. */
bool pod_brief_available(struct plan *plan, const struct pod_brief *pod, int64_t min_ready_seconds);
/* Of "labels" or "annotations"; NULL if absent. */
const char *pod_brief_entry(const struct pod_brief *pod, const char *map, const char *key);
