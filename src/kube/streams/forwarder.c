#include "kube/streams/forwarder.h"

#include "base/log.h"
#include "kube/object.h"
#include "kube/streams/exchange.h"
#include "kube/streams/portforward.h"
#include "net/listener.h"
#include "net/loop.h"

#include <sys/queue.h>

struct link {
    LIST_ENTRY(link) entry;
    struct forwarder *forwarder;
    /* First these two, and then the relay. */
    struct bufferevent *near;
    struct kube_exchange *exchange;
    struct relay *relay;
};

struct forwarder {
    struct kube_client *client;
    struct listener *listener;
    char *target, *failure;
    bool logs;
    LIST_HEAD(, link) links;
};

static void end(struct link *link)
{
    if (link->near)
        bufferevent_free(link->near);
    kube_exchange_cancel(link->exchange);
    relay_free(link->relay);
    LIST_REMOVE(link, entry);
    free(link);
}

static void on_relayed(void *arg)
{
    struct link *link = arg;

    link->relay = NULL;
    end(link);
}

static void note_failure(struct forwarder *forwarder, const char *failure)
{
    if (failure && forwarder->logs && !text_eq(failure, forwarder->failure))
        log_warn("port-forward: %s", failure);
    xreplace(&forwarder->failure, failure);
}

static void on_answer(void *arg, const struct kube_answer *answer)
{
    struct link *link = arg;

    link->exchange = NULL;
    if (answer->status == 101) {
        struct relay_options options =
            portforward_relay_options(bufferevent_get_output(answer->bytes));

        note_failure(link->forwarder, NULL);
        link->relay = relay_start_with(link->near, answer->bytes, &options, on_relayed, link);
        link->near = NULL;
        return;
    }
    if (answer->bytes)
        bufferevent_free(answer->bytes);
    note_failure(link->forwarder,
                 answer->failure ? answer->failure : "the host did not switch protocols");
    end(link);
}

static void on_accept(void *arg, int client)
{
    struct forwarder *forwarder = arg;
    struct link *link = NEW(struct link);

    address_tune_connection(client);
    link->forwarder = forwarder;
    link->near = bufferevent_socket_new(loop_base(), client, BEV_OPT_CLOSE_ON_FREE);
    link->exchange = kube_exchange_start(
        forwarder->client, &(struct kube_exchange_request){"GET", forwarder->target,
                                                           portforward_headers(), on_answer, link});
    LIST_INSERT_HEAD(&forwarder->links, link, entry);
}

struct forwarder *forwarder_new(struct kube_client *client, const char *pod_key, uint16_t port,
                                struct address *local, struct err *err)
{
    int fd = address_listen(local, err);

    if (fd < 0)
        return NULL;

    struct forwarder *forwarder = NEW(struct forwarder);
    forwarder->client = client;
    forwarder->target = xprintf(
        "%s?ports=%u",
        resource_path(&RES_PODS, key_namespace(pod_key), key_name(pod_key), "portforward"), port);
    forwarder->listener = listener_new(fd, on_accept, forwarder);
    return forwarder;
}

const char *forwarder_failure(const struct forwarder *forwarder)
{
    return forwarder->failure;
}

void forwarder_log_failures(struct forwarder *forwarder)
{
    forwarder->logs = true;
}

void forwarder_free(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    for (struct link *link = LIST_FIRST(&forwarder->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        end(link);
    }
    listener_free(forwarder->listener);
    free(forwarder->target);
    free(forwarder->failure);
    free(forwarder);
}
