#include "tenant/backends.h"

#include "reconcile/webhooks.h"
#include "tenant/certs.h"
#include "tenant/egress.h"
#include "tenant/terminator.h"
#include "tenant/workers.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REVIEW_HEAD = 16 << 10,
    /* An object and its old state, which grow on their way from protobuf to JSON. */
    MAX_REVIEW = 16 << 20,
};

struct backends {
    struct terminator *terminator;
    struct terminator_target targets[BACKEND_COUNT];
    tenant_done done;
};

static void send_review(void *call, const json_t *review)
{
    if (review)
        http_reply(call, 200, "application/json", js_dump(review));
    else
        http_reply_text(call, 503, "sublet is stopping");
}

static void on_review(void *admission, struct http_call *call, const struct http_head *head,
                      const char *body, size_t len)
{
    const char *path = http_target_path(head->target);

    if (!text_eq(head->method, "POST") || *path != '/' ||
        !admission_review(admission, path + 1, body, len, send_review, call))
        http_reply_text(call, 400, "expected an AdmissionReview");
}

static void on_in_force(void *arg)
{
    struct tenant *tenant = arg;

    if (tenant->backends)
        tenant->backends->done(tenant);
}

void backends_start(struct tenant *tenant, tenant_done done)
{
    struct backends *backends = tenant->backends = NEW(struct backends);
    struct syncer *syncer = &tenant->workers->syncer;

    *backends = (struct backends){terminator_new(certs_folder(tenant)), .done = done};
    /* The API server shows webhooks no certificate, but only it can reach the socket. */
    backends->targets[BACKEND_WEBHOOK].server = http_server_new(
        &(struct http_service){MAX_REVIEW_HEAD, MAX_REVIEW, on_review, syncer->admission});
    webhooks_start(&(struct webhooks_options){syncer->executor, syncer->tenant, syncer->admission,
                                              tenant->private_ca_pem, on_in_force, tenant});
}

void backends_stop(struct tenant *tenant)
{
    struct backends *backends = tenant->backends;

    terminator_free(backends->terminator);
    for (size_t i = 0; i < BACKEND_COUNT; i++)
        http_server_free(backends->targets[i].server);
    free(backends);
    tenant->backends = NULL;
}

void backends_connect(struct tenant *tenant, enum backend backend, struct http_call *call,
                      const char *host)
{
    struct backends *backends = tenant->backends;

    if (!backends) {
        http_refuse_tunnel(call, 503, "sublet is starting or stopping");
        return;
    }

    /* TLS needs the socket itself. The client sends nothing until it has this answer, which a new
     * socket always has room for. */
    struct bufferevent *plain = http_call_take(call);
    int fd = fcntl(bufferevent_getfd(plain), F_DUPFD_CLOEXEC, 0);

    bufferevent_free(plain);
    if (fd >= 0 && send(fd, EGRESS_ACCEPTED, strlen(EGRESS_ACCEPTED), MSG_NOSIGNAL) > 0)
        terminator_accept(backends->terminator, fd, host, &backends->targets[backend]);
    else if (fd >= 0)
        close(fd);
}
