#include "tenant/ask.h"

#include "base/clock.h"
#include "tenant/lifecycle.h"

struct ask {
    struct tenant *tenant;
    struct arena *arena;
    struct kube_call *call;
    struct kube_reply reply;
};

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct ask *ask = arg;
    SCRATCH_IN(ask->arena);

    ask->call = NULL;
    ask->reply = (struct kube_reply){
        reply->status,
        {scratch_strndup(reply->body.start, reply->body.len), reply->body.len},
        scratch_strdup(reply->reason),
        scratch_strdup(reply->message),
    };
}

struct ask *ask_start(struct tenant *tenant, struct kube_client *client,
                      struct kube_request request)
{
    struct ask *ask = scratch_alloc(sizeof *ask);

    *ask = (struct ask){tenant, scratch_arena(), .reply = {0, {"", 0}, "", "sublet is stopping"}};
    request.timeout = ASK_TIMEOUT;
    request.on_done = on_reply;
    request.arg = ask;
    ask->call = tenant->stopping ? NULL : kube_send(client, &request);
    return ask;
}

struct kube_reply ask_finish(struct ask *ask)
{
    while (ask->call && !ask->tenant->stopping)
        lifecycle_wait(ask->tenant);
    if (ask->call)
        kube_cancel(ask->call);
    return ask->reply;
}

struct kube_reply ask_host(struct tenant *tenant, struct kube_request request)
{
    return ask_finish(ask_start(tenant, tenant->host, request));
}

json_t *ask_body(struct kube_reply reply)
{
    return js_parse(reply.body.start, reply.body.len, NULL);
}
