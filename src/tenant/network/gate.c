#include "tenant/network/gate.h"

#include "base/arena.h"
#include "base/metrics.h"
#include "gate/proxy.h"
#include "net/listener.h"
#include "net/loop.h"
#include "net/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct metric gate_connections_metric = {"sublet_gate_connections",
                                                      "Clients at the gate."};

#define RETRY_INTERVAL (SECOND / 10)

enum {
    MAX_HELD = 1024,
    MAX_CONNECTIONS = 16384,
    MAX_REQUESTS = 8192,
    HOLD_SECONDS = 300,
    TLS_HANDSHAKE = 0x16,
};

/* Held until `relay` or `client` is set. Meanwhile it is only peeked at, so it costs no buffer. */
struct connection {
    TAILQ_ENTRY(connection) link;
    struct gate *gate;
    struct event *hangup;  /* on the client's socket */
    struct event *dialled; /* on a socket that is connecting to the target */
    struct relay *relay;
    struct proxy_client *client;
    bool has_spoken;
    int64_t client_since; /* 0 unless it is a client */
    struct address peer;
};

struct gate {
    struct listener *listener, *second;
    int socket; /* of the first */
    TAILQ_HEAD(, connection) connections;
    size_t held, relayed, limit, clients;
    void (*on_clients)(void *arg);
    void *on_clients_arg;
    struct proxy *proxy;
    bool is_open;
    struct address target;
    struct timer retry;
};

static void count(struct gate *gate, int held, int relayed)
{
    gate->held += held;
    gate->relayed += relayed;
    metrics_add(&gate_connections_metric, held, "state", "held", NULL);
    metrics_add(&gate_connections_metric, relayed, "state", "relayed", NULL);

    bool is_full = gate->held >= MAX_HELD || gate->held + gate->relayed >= gate->limit;
    listener_pause(gate->listener, is_full);
    if (gate->second)
        listener_pause(gate->second, is_full);
}

static void count_clients(struct gate *gate, int change)
{
    gate->clients += change;
    if (gate->on_clients && gate->clients == (change > 0))
        gate->on_clients(gate->on_clients_arg);
}

static int take_socket(struct event **event)
{
    int fd = event_get_fd(*event);

    event_free(*event);
    *event = NULL;
    return fd;
}

static void drop(struct connection *connection, bool was_held)
{
    if (connection->hangup)
        close(take_socket(&connection->hangup));
    if (connection->dialled)
        close(take_socket(&connection->dialled));
    relay_free(connection->relay);
    if (connection->client)
        proxy_client_free(connection->client);
    TAILQ_REMOVE(&connection->gate->connections, connection, link);
    count(connection->gate, was_held ? -1 : 0, was_held ? 0 : -1);
    if (connection->client_since)
        count_clients(connection->gate, -1);
    free(connection);
}

static void on_relay_end(void *arg)
{
    struct connection *connection = arg;

    connection->relay = NULL;
    drop(connection, false);
}

static void on_hangup(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    drop(arg, true);
}

static struct bufferevent *stream_of(struct event **event)
{
    int fd = take_socket(event);

    address_tune_connection(fd);
    return bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE);
}

/* A refusal means that the target has just died, and its client can wait for the next one. */
static void on_dialled(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct connection *connection = arg;
    int failure = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) || failure) {
        close(take_socket(&connection->dialled));
        timer_start(&connection->gate->retry, RETRY_INTERVAL);
        return;
    }
    connection->relay = relay_start(stream_of(&connection->hangup), stream_of(&connection->dialled),
                                    on_relay_end, connection);
    count(connection->gate, -1, 1);
}

static void on_client_end(void *connection)
{
    drop(connection, false);
}

static void hand_over(struct connection *connection)
{
    connection->client = proxy_accept(connection->gate->proxy, take_socket(&connection->hangup),
                                      on_client_end, connection);
    if (connection->client)
        count(connection->gate, -1, 1);
    else
        drop(connection, true);
}

static void dial(struct connection *connection)
{
    struct gate *gate = connection->gate;

    if (gate->proxy && connection->client_since) {
        if (!connection->client)
            hand_over(connection);
        return;
    }
    if (!gate->is_open || !connection->has_spoken || connection->relay || connection->dialled)
        return;

    int fd = socket(gate->target.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (!connect(fd, &gate->target.any, address_size(&gate->target)) || errno == EINPROGRESS)) {
        connection->dialled = event_new(loop_base(), fd, EV_WRITE, on_dialled, connection);
        event_add(connection->dialled, NULL);
        return;
    }
    if (fd >= 0)
        close(fd);
    timer_start(&gate->retry, RETRY_INTERVAL);
}

static void dial_all(void *arg)
{
    struct gate *gate = arg;

    for (struct connection *each = TAILQ_FIRST(&gate->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        dial(each);
    }
}

static void await(struct connection *connection, int fd, short what, event_callback_fn callback)
{
    connection->hangup = event_new(loop_base(), fd, what, callback, connection);
    event_add(connection->hangup, &(struct timeval){HOLD_SECONDS, 0});
}

static void on_first_bytes(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct connection *connection = arg;
    unsigned char first = 0;

    if (recv(fd, &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1 ||
        (first != TLS_HANDSHAKE && !connection->gate->is_open)) {
        drop(connection, true);
        return;
    }
    connection->has_spoken = true;
    await(connection, take_socket(&connection->hangup), EV_CLOSED, on_hangup);
    if (first == TLS_HANDSHAKE) {
        getpeername(fd, &connection->peer.any, &(socklen_t){sizeof connection->peer});
        connection->client_since = clock_now();
        count_clients(connection->gate, 1);
    }
    dial(connection);
}

static void on_accept(void *arg, int client)
{
    struct gate *gate = arg;
    struct connection *connection = NEW(struct connection);

    connection->gate = gate;
    await(connection, client, EV_READ, on_first_bytes);
    TAILQ_INSERT_TAIL(&gate->connections, connection, link);
    count(gate, 1, 0);
}

/* A connection takes two descriptors, and half of them all stay free for sublet's other work. */
static size_t connection_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur / 4 > MAX_CONNECTIONS)
        return MAX_CONNECTIONS;
    return files.rlim_cur / 4;
}

struct gate *gate_new(struct address *address, struct err *err)
{
    int fd = address_listen(address, err);

    return fd < 0 ? NULL : gate_over(fd);
}

struct gate *gate_over(int fd)
{
    struct gate *gate = NEW(struct gate);

    gate->socket = fd;
    gate->listener = listener_new(fd, on_accept, gate);
    gate->limit = connection_limit();
    gate->retry = (struct timer){dial_all, gate};
    TAILQ_INIT(&gate->connections);
    count(gate, 0, 0);
    return gate;
}

int gate_copy_socket(const struct gate *gate)
{
    return fcntl(gate->socket, F_DUPFD_CLOEXEC, 0);
}

void gate_listen_also(struct gate *gate, int fd)
{
    gate->second = listener_new(fd, on_accept, gate);
    count(gate, 0, 0);
}

void gate_set_target(struct gate *gate, const struct address *target)
{
    gate->is_open = target != NULL;
    if (target)
        gate->target = *target;
    if (gate->proxy)
        proxy_set_target(gate->proxy, target);
    dial_all(gate);
}

void gate_set_proxy(struct gate *gate, struct proxy *proxy)
{
    for (struct connection *each = TAILQ_FIRST(&gate->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->client)
            drop(each, false);
    }
    gate->proxy = proxy;
    dial_all(gate);
}

size_t gate_request_limit(void)
{
    return connection_limit() < MAX_REQUESTS ? connection_limit() : MAX_REQUESTS;
}

void gate_watch_clients(struct gate *gate, void (*on_clients)(void *arg), void *arg)
{
    gate->on_clients = on_clients;
    gate->on_clients_arg = arg;
}

bool gate_has_clients(const struct gate *gate)
{
    return gate->clients > 0;
}

json_t *gate_clients(const struct gate *gate)
{
    json_t *clients = json_array();
    const struct connection *each;

    TAILQ_FOREACH (each, &gate->connections, link)
        if (each->client_since)
            json_array_append(clients, json_pack("{ss ss ss}", "address", address_text(&each->peer),
                                                 "ip", address_ip(&each->peer), "since",
                                                 clock_format(each->client_since)));
    return clients;
}

void gate_free(struct gate *gate)
{
    if (!gate)
        return;
    gate->on_clients = NULL;
    for (struct connection *each = TAILQ_FIRST(&gate->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        drop(each, !each->relay && !each->client);
    }
    timer_stop(&gate->retry);
    listener_free(gate->listener);
    listener_free(gate->second);
    free(gate);
}
