/* One run of a probe or a lifecycle hook. */
#pragma once

#include "node/node.h"

struct attempt;

enum verdict {
    VERDICT_PASSED,
    VERDICT_REDIRECTED, /* to another host: it passes, with a warning */
    VERDICT_BAD_STATUS, /* an HTTP reply that fails a probe, but not a hook */
    VERDICT_FAILED,
    VERDICT_UNKNOWN, /* it could not be tried */
};

/* Called once, later and in a scratch scope, after the attempt is freed. */
typedef void attempt_fn(void *arg, enum verdict verdict, const char *output);

/* `handler` has one of exec, httpGet, tcpSocket, grpc and sleep, with a host where it takes one. */
struct attempt *attempt_start(struct node *node, const char *container_id, const json_t *handler,
                              int64_t timeout, attempt_fn *done, void *arg);
/* No callback follows. NULL is fine. */
void attempt_cancel(struct attempt *attempt);
