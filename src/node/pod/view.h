/* One pod as the planner sees it: its spec, what the runtime holds and the node's notes, and what
 * follows from those for each container. Nothing here reads anything else. */
#pragma once

#include "base/json.h"

/* What the node writes on a container, so that a restart of the node loses none of it. */
#define ANNOTATION_IMAGE "sublet.dev/image"
#define ANNOTATION_RESOURCES "sublet.dev/resources"
#define ANNOTATION_STREAK "sublet.dev/restarts-in-a-row"
#define ANNOTATION_ROUND "sublet.dev/all-restarted-at"
#define ANNOTATION_GRACE "io.kubernetes.pod.terminationGracePeriod"

#define LOST_MESSAGE "The container could not be located when the pod was terminated"

/* Slots for jobs that concern no one container. */
#define SLOT_SANDBOX "_sandbox"
#define SLOT_REMOVAL "_removal"

enum role {
    ROLE_INIT,
    ROLE_SIDECAR,
    ROLE_MAIN,
    ROLE_EPHEMERAL
};

struct member {
    const char *name;
    enum role role;
    const json_t *spec;
    const json_t *reported; /* its last status */
    /* Its two newest instances, or NULL. One that the runtime has lost is made up from the status.
     */
    const json_t *latest, *previous;
    const json_t *created; /* an instance that was created and never started */
    const char *id;        /* of `latest` */
    const json_t *notes;   /* on `latest` */
    const json_t *job, *failure;

    bool is_running, has_exited, has_succeeded, in_sandbox, is_started, is_ready;
    bool is_outdated; /* `latest` is of an earlier round, and does not count as in the sandbox */
    bool is_due;      /* it is to get a new instance, when its turn and `due_at` have come */
    int64_t due_at;   /* by the back-off after crashes */
    int64_t back_off; /* how long that is */
    int64_t streak;   /* of restarts, for the next instance */
};

struct pod_view {
    /* Given. */
    int64_t now;
    const json_t *pod, *notes;
    const json_t *stored; /* the object that carries its status, or NULL */
    const json_t *status; /* the last one */
    const json_t *sandboxes, *containers;
    const json_t *host_ips;
    const char *runtime_name;
    bool is_gone; /* from its source */

    /* Worked out by `view_complete`. */
    const json_t *sandbox; /* NULL unless there is one that works */
    json_t *pod_ips;
    struct member *members;
    size_t member_count;
    size_t turn; /* the first member that still holds the next ones back */
    /* Each RestartAllContainers begins a round, which is named by its time; the first is 0. */
    int64_t round;
    bool is_round_due;     /* no container of it exists yet */
    bool is_round_blocked; /* one of an earlier round still runs */
    bool is_ending;        /* nothing more starts */
    bool is_over;          /* it is ending, and no container runs */
    bool is_settled;       /* and no sandbox either */
};

#define EACH_MEMBER(each, view)                                                                    \
    for (const struct member *each = (view)->members;                                              \
         (each) < (view)->members + (view)->member_count; (each)++)

void view_complete(struct pod_view *view);
bool view_is_initialized(const struct pod_view *view);
/* A sandbox whose processes or network are yet to be taken down, other than `view->sandbox` of a
 * pod that goes on; or NULL. */
const json_t *view_sandbox_to_stop(const struct pod_view *view);

/* "" if absent. */
const char *instance_annotation(const json_t *instance, const char *key);
/* The `resources` that its running instance has. */
const json_t *member_resources(const struct pod_view *view, const struct member *member);
/* Whether those differ from the spec's in "cpu" or "memory". */
bool member_is_resized(const struct pod_view *view, const struct member *member, const char *name);
/* Whether it runs, and either does. */
bool member_is_resizing(const struct pod_view *view, const struct member *member);
/* When a job of this kind may follow `failure`, which may be NULL. */
int64_t failure_retry_at(const json_t *failure, const char *kind);
