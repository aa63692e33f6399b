/* What the files of this folder share. Amounts are millicores and bytes. */
#pragma once

#include "admission/admission.h"
#include "controllers/autoscale/usage.h"
#include "net/loop.h"

extern const struct resource RES_VERTICAL_AUTOSCALERS;

enum vpa_resource {
    VPA_CPU,
    VPA_MEMORY,
    VPA_RESOURCES
};
extern const char *const vpa_resource_names[VPA_RESOURCES];

enum {
    /* Before an autoscaler that has a recommendation says that usage is missing. */
    VPA_FAILURES_BEFORE_CONDITION = 3
};

struct vpa {
    struct reconciler *reconciler;
    struct cluster *tenant, *host;
    struct cache *autoscalers, *pods, *limit_ranges;
    struct usage *usage;
    int64_t interval;
    struct map *memories;  /* key -> struct vpa_memory */
    bool memories_outlast; /* the executor */
};

/* What an autoscaler remembers from one round to the next. */
struct vpa_memory {
    char *key, *uid, *selector;
    int64_t generation, next_round;
    uint64_t advice; /* a hash of the spec and the recommendation */
    int64_t advised_at;
    unsigned readings, failed_readings;
    struct map histories; /* container name -> its history, which `free` frees */
    /* While its last round changed nothing: what it needs to go on during sleep, as JSON. */
    char *steady;
    /* For the next round of such a one, since a plan's own timer would wake the tenant. */
    struct timer timer;
    struct reconciler *reconciler;
};

struct vpa_round {
    const struct vpa *self;
    struct vpa_memory *memory;
    const json_t *autoscaler;
    json_t *desired;
    const json_t *pod_keys; /* of the target's pods that have not ended */
    int64_t replicas;       /* that the target asks for; 0 if it has no such number */
    int64_t now;
};

/* crd.c: installs the kind, and restores it if it is removed. */
void vpa_crd_start(const struct controllers *controllers, struct cache *autoscalers);

/* memories.c. The first takes NULL. */
void vpa_memory_free(void *arg);
void vpa_note_steady(const struct vpa_round *round);

/* recommend.c */
void vpa_observe(const struct vpa_round *round);
/* For one that has been observed before. `key` is from `usage_container_key`. */
void vpa_observe_container(const struct vpa_round *round, const char *name,
                           const struct usage *usage, const char *key);
/* Changes the recommendation in `round->desired` where it has left its dead band. */
void vpa_recommend(const struct vpa_round *round);

/* resources.c. `amounts` is a map such as `requests`; absent reads as 0. */
int64_t vpa_amount(const json_t *amounts, enum vpa_resource resource);
void vpa_set_amount(json_t *holder, const char *field, enum vpa_resource resource, int64_t amount);
const json_t *vpa_policy(const json_t *autoscaler, const char *container);
bool vpa_controls(const json_t *policy, enum vpa_resource resource);
/* Within the policy's minAllowed and maxAllowed. */
int64_t vpa_allowed(const json_t *policy, enum vpa_resource resource, int64_t amount);
const json_t *vpa_recommendation(const json_t *autoscaler, const char *container);
/* Sets the requests and limits of the pod's containers. Returns what changed, in words, or NULL. */
const char *vpa_apply(const struct vpa *self, const json_t *autoscaler, json_t *pod);
/* The oldest autoscaler that selects the pod and may change it, or NULL. */
const json_t *vpa_in_charge(const struct vpa *self, const char *namespace, const json_t *pod);
/* Gives a pod that is being created its recommended resources. `arg` is the struct vpa. */
admission_fn vpa_admit;

/* update.c: resizes or evicts the pods that are far from their recommendation. Returns when
 * time alone may next call for that: now if it is under way, or INT64_MAX. */
int64_t vpa_plan_updates(struct plan *plan, const struct vpa_round *round);
