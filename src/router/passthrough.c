#include "router/passthrough.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/metrics.h"
#include "net/listener.h"
#include "net/loop.h"
#include "net/relay.h"
#include "router/client_hello.h"

#include <errno.h>
#include <event2/buffer.h>
#include <sys/queue.h>
#include <unistd.h>

static const struct metric connections_metric = {"sublet_router_connections",
                                                 "Open connections of the router's clients."};
static const struct metric handshakes_metric = {"sublet_router_handshakes_total",
                                                "Clients of the router, by what became of them."};

enum {
    /* Clients that have yet to name a server. Each holds up to CLIENT_HELLO_MAX_BYTES. */
    MAX_UNNAMED = 1024,
    NO_ALERT = 0,
    ALERT_INTERNAL_ERROR = 80,
    ALERT_UNRECOGNIZED_NAME = 112,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct passthrough *owner;
    struct bufferevent *client; /* until the relay has it */
    struct event *dialled;
    struct relay *relay;
    struct map_entry *name; /* in `counts`, once it has a target */
    struct timer deadline;
};

TAILQ_HEAD(connections, connection);

struct passthrough {
    struct passthrough_options options;
    struct listener *listener;
    struct connections unnamed, named; /* the oldest first */
    size_t unnamed_count, named_count;
    struct map counts; /* of each name's connections */
};

static void count(struct passthrough *owner, int unnamed, int named)
{
    owner->unnamed_count += unnamed;
    owner->named_count += named;
    metrics_add(&connections_metric, unnamed + named, NULL);
    listener_pause(owner->listener, owner->named_count >= owner->options.max_connections);
}

static void drop(struct connection *connection)
{
    struct passthrough *owner = connection->owner;
    struct map_entry *name = connection->name;

    timer_stop(&connection->deadline);
    loop_close(&connection->dialled);
    relay_free(connection->relay);
    if (connection->client)
        bufferevent_free(connection->client);
    TAILQ_REMOVE(name ? &owner->named : &owner->unnamed, connection, link);
    count(owner, name ? 0 : -1, name ? -1 : 0);
    if (name && !--*(size_t *)name->value)
        free(map_remove(&owner->counts, name->key));
    free(connection);
}

/* An alert lets the client say why, in place of "connection reset". */
static void refuse(struct connection *connection, const char *result, unsigned char alert)
{
    const unsigned char record[] = {21, 3, 3, 0, 2, 2, alert};

    metrics_add(&handshakes_metric, 1, "result", result, NULL);
    if (alert)
        send(bufferevent_getfd(connection->client), record, sizeof record, MSG_NOSIGNAL);
    drop(connection);
}

static void on_unreachable(struct connection *connection)
{
    log_debug("cannot reach %s", connection->name->key);
    refuse(connection, "unreachable", ALERT_INTERNAL_ERROR);
}

static void on_deadline(void *arg)
{
    struct connection *connection = arg;

    if (connection->name)
        on_unreachable(connection);
    else
        refuse(connection, "silent", NO_ALERT);
}

static void on_relay_end(void *arg)
{
    struct connection *connection = arg;

    connection->relay = NULL;
    drop(connection);
}

static void on_dialled(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct connection *connection = arg;
    int failure = 0;
    SCRATCH;

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) || failure) {
        on_unreachable(connection);
        return;
    }
    timer_stop(&connection->deadline);
    event_free(connection->dialled);
    connection->dialled = NULL;
    address_tune_connection(fd);
    address_tune_connection(bufferevent_getfd(connection->client));
    connection->relay = relay_start(connection->client,
                                    bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE),
                                    on_relay_end, connection);
    connection->client = NULL;
    metrics_add(&handshakes_metric, 1, "result", "relayed", NULL);
}

static void dial(struct connection *connection, const struct address *target)
{
    int fd = socket(target->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (connect(fd, &target->any, address_size(target)) && errno != EINPROGRESS)) {
        file_close(&fd);
        on_unreachable(connection);
        return;
    }
    connection->dialled = event_new(loop_base(), fd, EV_WRITE, on_dialled, connection);
    event_add(connection->dialled, NULL);
    timer_start(&connection->deadline, connection->owner->options.patience);
}

static void route(struct connection *connection, const char *name)
{
    struct passthrough *owner = connection->owner;
    const size_t *others = map_get(&owner->counts, name);
    struct address target;

    if (!owner->options.find(owner->options.arg, name, &target)) {
        log_debug("no tenant has the name \"%s\"", name);
        refuse(connection, "unknown", ALERT_UNRECOGNIZED_NAME);
        return;
    }
    if (others && *others >= owner->options.max_per_name) {
        log_debug("%s has as many connections as it may", name);
        refuse(connection, "limited", ALERT_INTERNAL_ERROR);
        return;
    }
    ++*(size_t *)map_ensure(&owner->counts, name, sizeof(size_t));
    connection->name = map_entry(&owner->counts, name);
    TAILQ_REMOVE(&owner->unnamed, connection, link);
    TAILQ_INSERT_TAIL(&owner->named, connection, link);
    count(owner, -1, 1);
    bufferevent_disable(connection->client, EV_READ);
    dial(connection, &target);
}

/* The hello stays in the stream's input, from where the relay passes it on. */
static void on_bytes(struct bufferevent *client, void *connection)
{
    SCRATCH;
    struct evbuffer *input = bufferevent_get_input(client);
    const struct span bytes = {(const char *)evbuffer_pullup(input, -1),
                               evbuffer_get_length(input)};
    const char *name;
    enum client_hello_result result = client_hello_read(bytes, &name);

    if (result == CLIENT_HELLO_COMPLETE)
        route(connection, name);
    else if (result == CLIENT_HELLO_INVALID)
        refuse(connection, "invalid", NO_ALERT);
}

static void on_hangup(struct bufferevent *client UNUSED, short what UNUSED, void *connection)
{
    SCRATCH;

    refuse(connection, "silent", NO_ALERT);
}

/* A real client speaks at once, so those that say nothing make room for it. */
static void on_accept(void *arg, int fd)
{
    struct passthrough *owner = arg;
    struct connection *connection = NEW(struct connection);

    if (owner->unnamed_count >= MAX_UNNAMED ||
        owner->unnamed_count + owner->named_count >= owner->options.max_connections)
        refuse(TAILQ_FIRST(&owner->unnamed), "silent", NO_ALERT);
    connection->owner = owner;
    connection->client = bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE);
    connection->deadline = (struct timer){on_deadline, connection};
    bufferevent_setcb(connection->client, on_bytes, NULL, on_hangup, connection);
    bufferevent_enable(connection->client, EV_READ);
    timer_start(&connection->deadline, owner->options.patience);
    TAILQ_INSERT_TAIL(&owner->unnamed, connection, link);
    count(owner, 1, 0);
}

struct passthrough *passthrough_new(int fd, struct passthrough_options options)
{
    struct passthrough *owner = NEW_WITH(struct passthrough, options);

    TAILQ_INIT(&owner->unnamed);
    TAILQ_INIT(&owner->named);
    owner->listener = listener_new(fd, on_accept, owner);
    count(owner, 0, 0);
    return owner;
}

static void drop_all(const struct connections *list)
{
    for (struct connection *each = TAILQ_FIRST(list), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        drop(each);
    }
}

void passthrough_free(struct passthrough *passthrough)
{
    if (!passthrough)
        return;
    drop_all(&passthrough->unnamed);
    drop_all(&passthrough->named);
    listener_free(passthrough->listener);
    map_clear(&passthrough->counts, free);
    free(passthrough);
}
