/* The pods of this node, by UID: the API server's and the static ones. Mirrors are not among them.
 * Trees are in scratch memory.
 *
 * A record is what the node remembers of one pod. None of it is stored: after a restart it is
 * rebuilt from the runtime and from the pod's stored status. Its `notes` are JSON:
 *   admitted, rejected {reason, message}, startTime
 *   allocated.CONTAINER    the resources that admission has granted
 *   resize                 {reason, message, generation} of a resize that it has not
 *   ending                 {reason, message, disruption, grace, maySucceed}, when the node ends it
 *   cgroup                 the limits that its cgroup has
 *   cgroupInDoubt          a change to those is under way, or has failed
 *   busy.SLOT              {kind, ...} of a job that runs (job.h)
 *   failed.SLOT            {kind, reason, message, image, at, count} of the last job, if it failed
 *   firstHostId            of its user namespace
 *   image.CONTAINER        {name, ref, uid, username}, fetched for its next start; and `refs`, by
 *                          name, which has those of its image volumes too
 *   instances.ID           of a container or a sandbox: what its probes found (started, ready,
 *                          broken), kill {deadline, grace, restart}, hooked, resources, stopped */
#pragma once

#include "node/node.h"
#include "node/pod/spec.h"

struct pod_record {
    struct node *node;
    const char *uid;
    char *key;
    char *own;    /* a static pod, or the last state of one that is gone; else NULL */
    char *notes;  /* or NULL */
    char *status; /* as last worked out, or NULL */
    int64_t gone_at;
    bool is_static;
    bool is_gone;     /* from its source */
    bool is_finished; /* nothing of it runs, or will */
    bool is_cleared;  /* and its volumes and cgroup are gone */
    struct map jobs, probes;
    struct map probe_counts; /* an int64_t by "CONTAINER KIND RESULT" */
};

struct pods {
    struct map records;
    struct reconciler *admission, *workers, *reports, *mirrors;
    struct manifests *manifests;
    struct fetch_pool *probe_pool;
    struct cache *runtime_classes; /* NULL until a pod names one */
    bool knows_static_pods;        /* the manifests have been read, or there are none */
    bool has_apparmor;
};

struct pod_record *record_get(const struct node *node, const char *uid);
/* Makes it if need be. With `own`, the record holds the pod itself. */
struct pod_record *record_put(struct node *node, const json_t *pod, bool own);
/* Its source no longer has it. `last` may be NULL if the record holds the pod. */
void record_abandon(struct pod_record *record, const json_t *last);
/* Once it has no jobs or probes. */
void record_free(struct pod_record *record);

/* As its source has it; as one that is being deleted if it is gone. */
json_t *record_wanted(const struct pod_record *record);
/* Likewise, but with the resources that it was granted. */
json_t *record_pod(const struct pod_record *record);
/* The object that carries its status, which is a static pod's mirror; or NULL. */
json_t *record_stored(const struct pod_record *record);

json_t *record_notes(const struct pod_record *record);
/* Sets the note at a path, or with NULL removes it. A change queues the pod. */
void record_note(struct pod_record *record, json_t *value, const char *path, ...) PRINTF_LIKE(3, 4);

/* NULL if unknown. A pod whose source has dropped it stays, as one that is being deleted, until
 * nothing is left of it. */
json_t *pods_get(const struct node *node, const char *uid);
json_t *pods_find(const struct node *node, const char *namespace, const char *name);
/* Of every pod that is known, or that the runtime holds. */
json_t *pods_uids(const struct node *node);
/* Those that were admitted and may still run. */
json_t *pods_active(const struct node *node);
/* Until the API server, the manifests and the runtime have all been read, absence proves nothing.
 */
bool pods_all_read(const struct node *node);

void pods_enqueue(struct node *node, const char *uid);
void pods_enqueue_all(struct node *node);
/* That, as a cache's listener. */
void pods_on_cache_state(void *node);
