/* Calls to the container runtime. Requests and replies are the messages of cri.proto as JSON
 * (message.h). Times in them are nanoseconds. */
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "net/grpc_client.h"

#define CRI_TIMEOUT (2 * MINUTE)
#define CRI_NANOS INT64_C(1000000) /* in a millisecond */

#define LABEL_POD_UID "io.kubernetes.pod.uid"
#define LABEL_POD_NAME "io.kubernetes.pod.name"
#define LABEL_POD_NAMESPACE "io.kubernetes.pod.namespace"
#define LABEL_CONTAINER_NAME "io.kubernetes.container.name"

enum {
    SANDBOX_READY,
    SANDBOX_NOT_READY
};

enum {
    CONTAINER_CREATED,
    CONTAINER_RUNNING,
    CONTAINER_EXITED,
    CONTAINER_UNKNOWN
};

struct cri;

/* Called once, later and in a scratch scope. `reply` is NULL unless the status is GRPC_OK. */
typedef void cri_reply_fn(void *arg, const struct grpc_status *status, json_t *reply);

/* Connects on the first call, and again after a loss. */
struct cri *cri_new(const char *socket_path, struct err *err);
/* Calls in flight are dropped without a reply. */
void cri_free(struct cri *cri);

/* `method` is such as "ListImages". `request` and `done` may be NULL. */
void cri_call(struct cri *cri, const char *method, const json_t *request, int64_t timeout,
              cri_reply_fn *done, void *arg);
/* With an empty request and the reply as a struct of cri.pb-c.h, for calls made all the time. */
void cri_call_plain(struct cri *cri, const char *method, grpc_reply_fn *done, void *arg);
/* No reply follows to the calls that `cri_call` made with this `arg`. */
void cri_forget(struct cri *cri, const void *arg);
