/* Work on a pod that outlasts a plan: a chain of calls to the runtime, or a hook. A pod has a slot
 * for each container, and those of view.h. The planner sees a job, and its failure, in the notes.
 */
#pragma once

#include "net/loop.h"
#include "node/cri/cri.h"
#include "node/pod/pods.h"
#include "node/pod/view.h"

/* What an operation acts on. It lasts as long as the plan. */
struct pod_context {
    struct pod_record *record;
    const struct pod_view *view;
};

/* The spec of the container that a step names. */
const json_t *step_container(const struct pod_context *context, const json_t *step);

struct job {
    struct pod_record *record;
    const char *slot, *kind;
    struct arena arena;
    json_t *details; /* in `arena` */
    struct attempt *hook;
    struct credential_lookup *lookup;
    struct timer pause;
};

/* Takes the place of the one in that slot. `details` is copied. */
struct job *job_begin(struct pod_record *record, const char *slot, const char *kind,
                      const json_t *details);
/* It goes on as another kind. */
void job_become(struct job *job, const char *kind);
void job_remember(struct job *job, const char *path, const json_t *value);
/* A request that names the job's container or sandbox. */
json_t *job_request(const struct job *job);
/* `done` gets the job as its argument. */
void job_call(struct job *job, const char *method, const json_t *request, int64_t timeout,
              cri_reply_fn *done);
void job_event(const struct job *job, const char *type, const char *reason, const char *fmt, ...)
    PRINTF_LIKE(4, 5);

/* Both free the job. The pod is planned again once the runtime has been read. */
void job_succeed(struct job *job);
void job_fail(struct job *job, const char *reason, const char *message);
/* For a failure that comes before any job; false if it is the one that is noted already. */
bool job_note_failure(struct pod_record *record, const char *slot, const char *kind,
                      const char *reason, const char *message, const char *image);

void jobs_cancel(struct pod_record *record);
