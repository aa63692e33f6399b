#include "dns/server.h"

#include "base/digest.h"
#include "dns/access.h"
#include "dns/answer.h"
#include "dns/counters.h"
#include "dns/exchange.h"
#include "net/listener.h"
#include "net/loop.h"

#include <event2/bufferevent.h>
#include <fcntl.h>
#include <sys/queue.h>
#include <unistd.h>

/* From one whole query to the next, so that a trickle of bytes keeps nothing open. */
#define IDLE_LIMIT (10 * SECOND)

enum {
    BATCH = 64, /* queries before the loop's other work has a turn */
    RATE_SLOTS = 256,
    MAX_OPEN_QUERIES = 8, /* on one connection */
    MAX_UNSENT = 16 * 1024,
    NANOSECONDS_PER_MILLISECOND = 1000000,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct dns_server *server;
    struct bufferevent *stream; /* NULL once closed; freed when nothing is open either */
    struct address peer;
    struct timer idle, resume;
    unsigned open;
    bool has_ended;
};

struct datagram {
    struct dns_server *server;
    struct address peer;
};

struct dns_server {
    struct dns_sources sources;
    struct dns_access *access;
    struct event *datagrams;
    struct listener *listener;
    TAILQ_HEAD(, connection) connections; /* the longest idle first */
    size_t connection_count;
    /* For the clients that share a slot: when their allowance is whole again, in nanoseconds. */
    int64_t paid_until[RATE_SLOTS];
};

/* A client may use up one second's queries at once. */
static bool is_within_rate(struct dns_server *server, const struct address *peer)
{
    const int64_t second = SECOND * NANOSECONDS_PER_MILLISECOND;
    int64_t now = clock_monotonic() * NANOSECONDS_PER_MILLISECOND;
    int64_t *paid = &server->paid_until[digest_number(address_ip(peer), NULL) % RATE_SLOTS];

    if (*paid >= now + second) {
        dns_count(DNS_DROPPED, "rate");
        return false;
    }
    *paid = (*paid > now ? *paid : now) + second / server->sources.settings->queries_per_second;
    return true;
}

static void send_datagram(void *arg, struct span answer)
{
    struct datagram *datagram = arg;

    if (answer.len)
        sendto(event_get_fd(datagram->server->datagrams), answer.start, answer.len, 0,
               &datagram->peer.any, address_size(&datagram->peer));
    free(datagram);
}

static void on_datagrams(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct dns_server *server = arg;

    for (int i = 0; i < BATCH; i++) {
        SCRATCH;
        char bytes[DNS_MAX_QUERY + 1];
        struct address peer = {0};
        ssize_t len = recvfrom(fd, bytes, sizeof bytes, 0, &peer.any, &(socklen_t){sizeof peer});

        if (len < 0)
            return;
        dns_access_check(server->access, &(struct dns_arrival){peer, {bytes, (size_t)len}, -1});
    }
}

static void close_connection(void *arg)
{
    struct connection *connection = arg;

    bufferevent_free(connection->stream);
    connection->stream = NULL;
    timer_stop(&connection->idle);
    timer_stop(&connection->resume);
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    connection->server->connection_count--;
    if (!connection->open)
        free(connection);
}

static void send_on_stream(void *arg, struct span answer)
{
    struct connection *connection = arg;

    connection->open--;
    if (!connection->stream) {
        if (!connection->open)
            free(connection);
        return;
    }
    if (answer.len)
        dns_stream_put(bufferevent_get_output(connection->stream), answer);
    timer_start(&connection->resume, 0);
}

static size_t unsent(const struct connection *connection)
{
    return evbuffer_get_length(bufferevent_get_output(connection->stream));
}

static bool next_is_too_long(struct evbuffer *input)
{
    uint16_t prefix = 0;

    return evbuffer_copyout(input, &prefix, sizeof prefix) == sizeof prefix &&
           ntohs(prefix) > DNS_MAX_QUERY;
}

/* Takes one query, whose answer brings it back for the next. */
static void serve_connection(void *arg)
{
    struct connection *connection = arg;
    struct dns_server *server = connection->server;
    struct evbuffer *input = bufferevent_get_input(connection->stream);
    struct span query;

    if (connection->open >= MAX_OPEN_QUERIES || unsent(connection) > MAX_UNSENT)
        return;
    if (next_is_too_long(input)) {
        close_connection(connection);
    } else if (!dns_stream_take(input, &query)) {
        if (!connection->has_ended)
            bufferevent_enable(connection->stream, EV_READ);
        else if (!connection->open && !unsent(connection))
            close_connection(connection);
    } else if (!is_within_rate(server, &connection->peer)) {
        close_connection(connection);
    } else {
        TAILQ_REMOVE(&server->connections, connection, link);
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
        timer_start(&connection->idle, IDLE_LIMIT);
        timer_start(&connection->resume, 0);
        connection->open++;
        dns_answer(&server->sources, query, true, send_on_stream, connection);
    }
}

/* Reading goes on only once all that was read has been taken. */
static void on_stream_ready(struct bufferevent *stream, void *connection)
{
    bufferevent_disable(stream, EV_READ);
    timer_start(&((struct connection *)connection)->resume, 0);
}

/* A client may close its side and still wait for its answers. */
static void on_stream_event(struct bufferevent *stream, short what, void *arg)
{
    struct connection *connection = arg;

    connection->has_ended = true;
    if (what & BEV_EVENT_ERROR)
        close_connection(connection);
    else
        on_stream_ready(stream, connection);
}

static void open_connection(struct dns_server *server, int client, struct address peer)
{
    if (server->connection_count == DNS_MAX_CONNECTIONS) {
        dns_count(DNS_DROPPED, "connections");
        close_connection(TAILQ_FIRST(&server->connections));
    }

    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){
        .server = server,
        .stream = bufferevent_socket_new(loop_base(), client, BEV_OPT_CLOSE_ON_FREE),
        .peer = peer,
        .idle = {close_connection, connection},
        .resume = {serve_connection, connection},
    };
    address_tune_connection(client);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    timer_start(&connection->idle, IDLE_LIMIT);
    bufferevent_setcb(connection->stream, on_stream_ready, on_stream_ready, on_stream_event,
                      connection);
    bufferevent_enable(connection->stream, EV_READ);
}

static void serve(void *arg, const struct dns_arrival *arrival)
{
    struct dns_server *server = arg;

    if (!is_within_rate(server, &arrival->peer)) {
        if (arrival->fd >= 0)
            close(arrival->fd);
    } else if (arrival->fd >= 0) {
        open_connection(server, arrival->fd, arrival->peer);
    } else {
        dns_answer(&server->sources, arrival->query, false, send_datagram,
                   NEW_WITH(struct datagram, server, arrival->peer));
    }
}

static void on_accept(void *arg, int client)
{
    struct dns_arrival arrival = {.fd = client};

    if (getpeername(client, &arrival.peer.any, &(socklen_t){sizeof arrival.peer}))
        close(client);
    else
        dns_access_check(((struct dns_server *)arg)->access, &arrival);
}

struct dns_server *dns_server_new(const struct dns_table *table,
                                  const struct dns_settings *settings, struct dns_clients *clients,
                                  int udp_fd, int tcp_fd)
{
    struct dns_server *server = NEW(struct dns_server);

    udp_fd = fcntl(udp_fd, F_DUPFD_CLOEXEC, 0);
    tcp_fd = fcntl(tcp_fd, F_DUPFD_CLOEXEC, 0);
    server->sources = (struct dns_sources){table, settings, dns_forwarder_new(settings)};
    server->access = dns_access_new(settings->clients, clients, serve, server);
    server->datagrams = event_new(loop_base(), udp_fd, EV_READ | EV_PERSIST, on_datagrams, server);
    server->listener = listener_new(tcp_fd, on_accept, server);
    TAILQ_INIT(&server->connections);
    event_add(server->datagrams, NULL);
    return server;
}

void dns_server_free(struct dns_server *server)
{
    if (!server)
        return;
    dns_access_free(server->access);
    dns_forwarder_free(server->sources.forwarder);
    for (struct connection *each = TAILQ_FIRST(&server->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        close_connection(each);
    }
    listener_free(server->listener);
    loop_close(&server->datagrams);
    free(server);
}
