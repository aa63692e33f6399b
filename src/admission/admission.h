/* sublet's own admission webhooks, through which a part refuses or changes a request to the tenant.
 * A tenant's administrator can remove them for a moment, so a planner must enforce each rule too.
 */
#pragma once

#include "base/json.h"

struct admission;
struct admission_call;

/* `request` is the AdmissionRequest: operation, object, oldObject, dryRun, subResource and so on.
 * It lasts as long as `call`. The request is allowed when this returns, unless it was denied or
 * deferred. Caches may still be loading. Never make the answer wait for a write to the tenant. */
typedef void admission_fn(void *arg, struct admission_call *call, const json_t *request);

/* Its strings must last as long as the executor. */
struct admission_hook {
    const char *name;       /* a DNS label, unique; users see it as NAME.sublet.dev */
    const char *group;      /* NULL for the core group */
    const char *version;    /* NULL for v1 */
    const char *resources;  /* separated by spaces: "pods pods/ephemeralcontainers" */
    const char *operations; /* likewise; NULL for "CREATE UPDATE" */
    const char *condition;  /* CEL that a request must meet to be sent here at all, or NULL */
    bool mutating;
    bool own_writes; /* sublet's own requests, its controllers' included, come here too */
    admission_fn *handler;
    void *arg;
};

/* From a start function. Copies `hook`. Does nothing if `admission` is NULL, as it is in most
 * simulations. */
void admission_register(struct admission *admission, const struct admission_hook *hook);

/* 403 Forbidden, "FIELD: MESSAGE". The first denial stands. */
void admission_deny(struct admission_call *call, const char *field, const char *message);
/* With a status of one's own, such as 422 "Invalid". `field` may be NULL in both. */
void admission_deny_as(struct admission_call *call, int code, const char *reason, const char *field,
                       const char *message);
/* After a denial: adds a StatusCause, which is {reason, field, message}. */
void admission_add_cause(struct admission_call *call, const json_t *cause);
/* Shown to the client, as kubectl's "Warning: MESSAGE". */
void admission_warn(struct admission_call *call, const char *message);
/* Answers with the JSON patch from the request's object to `object`, a changed copy of it. */
void admission_mutate(struct admission_call *call, const json_t *object);

/* The answer waits for `admission_finish`, which the API server does for ADMISSION_TIMEOUT seconds.
 * `call` stays valid until then, even if the API server has left, or until the executor's
 * `executor_on_free` functions have run: cancel what would finish it there. */
void admission_defer(struct admission_call *call);
void admission_finish(struct admission_call *call);

enum {
    ADMISSION_TIMEOUT = 30
};

/* The rest is for the wiring, and for tests. */

#define ADMISSION_HOST "webhook.sublet.invalid"

struct admission *admission_new(void);
/* After the executor. Deferred calls are answered with NULL. */
void admission_free(struct admission *admission);
/* Ends with NULL. In scratch memory. */
const struct admission_hook **admission_hooks(const struct admission *admission);

/* Puts an AdmissionReview to the hook of that name. `answer` gets the AdmissionReview to send back,
 * once, perhaps before this returns. False, with no answer, if `body` is no such review. */
bool admission_review(struct admission *admission, const char *name, const char *body, size_t len,
                      void (*answer)(void *arg, const json_t *review), void *arg);

static inline const char *admission_hook_operations(const struct admission_hook *hook)
{
    return hook->operations ? hook->operations : "CREATE UPDATE";
}
