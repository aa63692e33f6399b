#include "tenant/control/default_account.h"

#include "net/loop.h"
#include "tenant/control/apiserver.h"
#include "tenant/lifecycle.h"

#define POLL_INTERVAL (SECOND / 20)
/* The administrator may have turned its controller off, so this wait is no failure. */
#define WAIT_LIMIT MINUTE

struct default_account {
    struct kube_client *client;
    struct timer poll;
    int64_t deadline;
    tenant_done done;
};

void default_account_stop(struct tenant *tenant)
{
    struct default_account *wait = tenant->default_account;

    if (!wait)
        return;
    timer_stop(&wait->poll);
    kube_client_free(wait->client);
    free(wait);
    tenant->default_account = NULL;
}

static void finish(void *arg)
{
    struct tenant *tenant = arg;
    tenant_done done = tenant->default_account->done;

    default_account_stop(tenant);
    done(tenant);
}

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct default_account *wait = ((struct tenant *)arg)->default_account;
    bool finished = kube_ok(reply) || clock_monotonic() > wait->deadline;

    if (finished)
        wait->poll.fire = finish;
    timer_start(&wait->poll, finished ? 0 : POLL_INTERVAL);
}

static void ask(void *arg)
{
    struct tenant *tenant = arg;

    kube_send(tenant->default_account->client,
              &(struct kube_request){.path = "/api/v1/namespaces/default/serviceaccounts/default",
                                     .on_done = on_reply,
                                     .arg = tenant});
}

void default_account_await(struct tenant *tenant, tenant_done done)
{
    struct err err;
    struct kube_client *client = apiserver_new_client(tenant, 1, &err);

    if (!client) {
        tenant_fail(tenant, "%s", err.text);
        return;
    }
    tenant->default_account = NEW(struct default_account);
    *tenant->default_account =
        (struct default_account){client, {ask, tenant}, clock_monotonic() + WAIT_LIMIT, done};
    ask(tenant);
}
