/* One plan's view of a Deployment and its ReplicaSets. */
#pragma once

#include "base/int.h"
#include "controllers/lib/controller_ref.h"

#define REVISION "deployment.kubernetes.io/revision"
#define REVISION_HISTORY "deployment.kubernetes.io/revision-history"
#define DESIRED_REPLICAS "deployment.kubernetes.io/desired-replicas"
#define MAX_REPLICAS "deployment.kubernetes.io/max-replicas"
#define ROLLBACK_TO "deprecated.deployment.rollback.to"
/* The annotations that do not pass between a Deployment and its sets. */
#define NOT_INHERITED                                                                              \
    "kubectl.kubernetes.io/last-applied-configuration " ROLLBACK_TO " " REVISION                   \
    " " REVISION_HISTORY " " DESIRED_REPLICAS " " MAX_REPLICAS

struct rollout_set {
    const json_t *stored; /* NULL if it is yet to be created */
    json_t *desired;
    int64_t size; /* as desired */
};

struct rollout {
    struct plan *plan;
    const struct controller_ref_manager *refs;
    const json_t *deployment;
    json_t *desired; /* its status and annotations */
    int64_t replicas, surge, unavailable;
    struct rollout_set *sets; /* oldest first */
    size_t count;
    struct rollout_set *current; /* the one with the Deployment's template, or NULL */
};

#define ROLLOUT_EACH(set, rollout)                                                                 \
    for (struct rollout_set *set = (rollout)->sets; (set) < (rollout)->sets + (rollout)->count;    \
         (set)++)

/* sets.c */

void rollout_load(struct rollout *rollout, const json_t *keys);
/* A number in an annotation, or `absent`. */
int64_t rollout_annotation(const struct rollout_set *set, const char *key, int64_t absent);
/* Gives the current set the highest revision, and what it inherits from the Deployment. */
void rollout_stamp_current(struct rollout *rollout);
/* Adds a current set of size 0. False if its name is taken, and another has to be found first. */
bool rollout_add_current(struct rollout *rollout);
/* Also records the Deployment's size that this one answers to. */
void rollout_resize(const struct rollout *rollout, struct rollout_set *set, int64_t size);
void rollout_write_sets(const struct rollout *rollout);
/* Why the server refuses to create the current set, or NULL; and the message for that. */
const char *rollout_refusal(const struct rollout *rollout);
const char *rollout_create_failure(const struct rollout *rollout, const char *cause);
/* Whether it has no pods and will make none. */
bool rollout_set_is_empty(const struct rollout_set *set);
void rollout_trim_history(const struct rollout *rollout);

/* sizes.c */

int64_t rollout_total_size(const struct rollout *rollout);
/* Whether the Deployment's size has changed since the sets were last resized. */
bool rollout_was_scaled(const struct rollout *rollout);
void rollout_scale(struct rollout *rollout);
/* One step of a rolling update. */
void rollout_roll(struct rollout *rollout);

/* rollback.c */

/* Carries out ROLLBACK_TO. True if the plan should end there. */
bool rollout_roll_back(const struct rollout *rollout);

/* status.c */

/* Sets the Progressing condition, unless the Deployment has no deadline. */
void rollout_set_progress(struct rollout *rollout, const char *status, const char *reason,
                          const char *message);
void rollout_note_pause(struct rollout *rollout);
/* The numbers, and the Available condition. */
void rollout_count(struct rollout *rollout);
/* After that: the Progressing and ReplicaFailure conditions. */
void rollout_judge(struct rollout *rollout);
/* By the status of `object`, which is the stored Deployment or the desired one. */
bool rollout_is_complete(const struct rollout *rollout, const json_t *object);
void rollout_write_status(const struct rollout *rollout);
