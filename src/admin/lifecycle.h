/* A tenant's lifecycle on the host, as pure planners. Each is a check (host_survey.h) that takes a
 * `struct lifecycle` to a `struct lifecycle_plan`. The manager carries the plans out for good
 * (manager/steps.h), and a verb until one is done (rollout.h). */
#pragma once

#include "admin/host_survey.h"

#define APPLY_QUOTA_IN_USE "QuotaInUse"
#define DIAGNOSIS_MEMORY "OutOfMemory"
#define DIAGNOSIS_PLACEMENT "Unschedulable"

struct lifecycle {
    const char *name, *namespace;
    const char *owner; /* the key of its VirtualCluster, or NULL */
    /* Those of `objects_make` that it has had so far. NULL has a deletion look them up. */
    const json_t *objects;
    const json_t *settings; /* complete; a deletion can do without */

    /* To apply. */
    json_t *wanted; /* `objects_make` of the settings, with any marks of the owner */
    const json_t *namespace_labels; /* for a namespace that has to be made; may be NULL */
    /* Those of `wanted` that the caller asks for itself; NULL for all. Whoever may act in the
     * namespace can edit the stored settings, and so those of a snapshot. Their word alone gives no
     * new right outside it. */
    const json_t *asked;

    /* To delete. */
    bool retains;                  /* the claims, and so the namespace, stay */
    bool is_superseded;            /* another tenant has moved into the namespace */
    bool is_patient;               /* waits for a host that fails to tell what a namespace holds */
    const char *namespace_kept;    /* from an earlier plan, which spares a second look */
    const struct resource *record; /* its OWN_NAME goes last, since the caller finds it by that */
};

struct lifecycle_step {
    enum {
        STEP_PUT,  /* unless `current` is as `object` already */
        STEP_STOP, /* scales a StatefulSet to 0 */
        STEP_DELETE
    } verb;
    const struct resource *resource;
    const json_t *object, *current;
    struct lifecycle_step *next;
};

/* Why a tenant does not get on. The words stay the same while the cause does. */
struct diagnosis {
    const char *reason, *message; /* NULL if nothing is wrong */
    bool is_lasting;              /* someone must act */
    const char *detail;           /* the host's own words, which may vary; or NULL */
};

struct lifecycle_plan {
    struct lifecycle_step *steps, *last;
    const char *stage; /* what is under way; NULL once all is done */
    const char *left;  /* one object that it waits to see gone, or NULL */
    struct diagnosis diagnosis;
    json_t *withheld;           /* the wanted objects that were not asked for, and would be news */
    const char *namespace_kept; /* why a namespace that was made for it stays, or NULL */
};

/* apply.c. A tenant's objects, from its settings. A diagnosis leaves no steps, so a name that is
 * taken leaves nothing half-made. Only with APPLY_QUOTA_IN_USE is all but the quota planned. */
void *apply_plan(struct host_survey *survey, const void *lifecycle);

/* progress.c. Done once each pod of the StatefulSet's present template is ready, and has the
 * settings. */
void *progress_plan(struct host_survey *survey, const void *lifecycle);
/* By POD_STATUS, which may be NULL: the stage and the diagnosis of the settings' manifests. */
struct lifecycle_plan progress_of_manifests(const json_t *status, const json_t *settings);
/* Done once the pod OWN_HOLDER is ready. */
void *progress_plan_holder(struct host_survey *survey, const void *lifecycle);
/* pod_diagnosis.c. Why a tenant's own pod does not come up. `pod` may be NULL. */
struct diagnosis diagnosis_of_pod(const json_t *pod);

/* delete.c. Only its own pods, and then its workloads: a pause. */
void *delete_plan_pods(struct host_survey *survey, const void *lifecycle);
/* All of it. A namespace that was made for it goes too, unless it holds others' objects. */
void *delete_plan(struct host_survey *survey, const void *lifecycle);
/* foreign_objects.c. Why the namespace must stay for others' objects, or NULL. */
const char *foreign_objects_objection(struct host_survey *survey, const char *tenant,
                                      const char *namespace);

/* lifecycle.c */
void lifecycle_add(struct lifecycle_plan *plan, struct lifecycle_step step);
/* Deletes `object`, unless it is NULL or that is under way, and waits for it in `stage`. */
void lifecycle_remove(struct lifecycle_plan *plan, const char *stage,
                      const struct resource *resource, const json_t *object);
/* The host's object with the kind and key of one of `objects_make`, or NULL. Rights in one
 * namespace are enough for a tenant, so whoever may not read all its cluster-wide objects finds
 * none. */
json_t *lifecycle_find(struct host_survey *survey, const json_t *named);
/* Whether it is one of `objects_make` that a retained tenant leaves behind. */
bool lifecycle_holds_state(const json_t *object);
