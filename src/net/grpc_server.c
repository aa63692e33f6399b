#include "net/grpc_server.h"

#include "base/log.h"
#include "base/text.h"
#include "net/grpc_link.h"
#include "net/listener.h"
#include "net/loop.h"

#include <errno.h>
#include <event2/buffer.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* What a call costs beyond its request, so that tiny requests meet the limit too. */
enum {
    CALL_WEIGHT = 1024
};

struct connection {
    struct grpc_link link;
    LIST_ENTRY(connection) entry;
    struct grpc_server *server;
};

struct grpc_server {
    struct grpc_service service;
    char *path;
    struct listener *listener;
    LIST_HEAD(, connection) connections;
    size_t pending; /* the weight of unanswered unary calls */
    size_t users;   /* the owner, and each call */
};

struct grpc_call {
    struct grpc_stream stream;
    struct grpc_server *server;
    const struct grpc_method *method;
    const struct grpc_observer *observer;
    void *observer_arg;
    size_t weight;
    bool owned, responding;
    enum grpc_code code;
    char *text;
};

static void release_server(struct grpc_server *server)
{
    if (--server->users == 0)
        free(server);
}

static void free_if_unused(struct grpc_call *call)
{
    if (call->owned || call->stream.link)
        return;
    release_server(call->server);
    free(call->text);
    free(call);
}

static bool is_overloaded(const struct grpc_server *server)
{
    return server->pending > server->service.pending_limit;
}

static void set_weight(struct grpc_call *call, size_t weight)
{
    struct grpc_server *server = call->server;
    bool was_overloaded = is_overloaded(server);
    struct connection *connection;

    server->pending = server->pending - call->weight + weight;
    call->weight = weight;
    if (was_overloaded == is_overloaded(server))
        return;
    LIST_FOREACH (connection, &server->connections, entry) {
        if (was_overloaded)
            bufferevent_enable(connection->link.socket, EV_READ);
        else
            bufferevent_disable(connection->link.socket, EV_READ);
    }
}

static void submit_status(struct grpc_call *call, bool as_response)
{
    SCRATCH;
    nghttp2_session *session = call->stream.link->session;
    nghttp2_nv headers[] = {
        http2_header(":status", "200"),
        http2_header("content-type", "application/grpc"),
        http2_header("grpc-status", scratch_printf("%d", call->code)),
        http2_header("grpc-message", call->text ? text_url_escape(call->text) : ""),
    };

    if (as_response)
        nghttp2_submit_response(session, call->stream.id, headers, COUNT(headers), NULL);
    else
        nghttp2_submit_trailer(session, call->stream.id, headers + 2, call->text ? 2 : 1);
}

static void end_response(struct grpc_call *call, const struct grpc_status *status)
{
    if (!call->stream.link || call->stream.out_complete)
        return;
    call->stream.deaf = true;
    call->code = status->code;
    call->text = status->code ? xstrdup(status->text) : NULL;
    if (!call->responding)
        submit_status(call, true);
    grpc_stream_end(&call->stream);
}

void grpc_call_observe(struct grpc_call *call, const struct grpc_observer *observer, void *arg)
{
    call->observer = observer;
    call->observer_arg = arg;
    set_weight(call, 0);
}

/* False if nothing more can be sent. */
static bool begin_response(struct grpc_call *call)
{
    if (!call->stream.link || call->stream.out_complete)
        return false;
    if (!call->responding) {
        nghttp2_nv headers[] = {http2_header(":status", "200"),
                                http2_header("content-type", "application/grpc")};
        nghttp2_data_provider body = grpc_stream_provider(&call->stream);

        nghttp2_submit_response(call->stream.link->session, call->stream.id, headers,
                                COUNT(headers), &body);
        call->responding = true;
    }
    return true;
}

void grpc_call_send(struct grpc_call *call, struct buf *message)
{
    begin_response(call) ? grpc_stream_send(&call->stream, message) : buf_free(message);
}

void grpc_call_send_part(struct grpc_call *call, struct buf *part, size_t whole_len)
{
    if (!begin_response(call)) {
        buf_free(part);
        return;
    }
    if (whole_len)
        grpc_stream_announce(&call->stream, whole_len);
    grpc_stream_send_part(&call->stream, part);
}

size_t grpc_call_backlog(const struct grpc_call *call)
{
    return call->stream.link ? evbuffer_get_length(call->stream.out) : 0;
}

void grpc_call_finish(struct grpc_call *call, const struct grpc_status *status)
{
    end_response(call, status);
    set_weight(call, 0);
    call->observer = NULL;
    call->owned = false;
    free_if_unused(call);
}

static struct grpc_stream *on_accept_stream(struct grpc_link *link)
{
    struct grpc_call *call = NEW(struct grpc_call);

    call->server = ((struct connection *)link)->server;
    call->server->users++;
    return &call->stream;
}

static void on_header(struct grpc_stream *stream, const char *name, const char *value)
{
    struct grpc_call *call = (struct grpc_call *)stream;
    const struct grpc_service *service = &call->server->service;
    struct grpc_status unknown;

    if (!text_eq(name, ":path"))
        return;
    for (size_t i = 0; i < service->method_count; i++)
        if (text_eq(service->methods[i].path, value))
            call->method = &service->methods[i];
    if (!call->method) {
        grpc_fail(&unknown, GRPC_UNIMPLEMENTED, "unknown method %s", value);
        end_response(call, &unknown);
    }
}

static void on_message(struct grpc_stream *stream, const char *bytes, size_t len)
{
    struct grpc_call *call = (struct grpc_call *)stream;

    if (call->observer) {
        call->observer->message(call->observer_arg, bytes, len);
    } else if (call->method && !call->owned) {
        call->owned = true;
        set_weight(call, CALL_WEIGHT + len);
        call->method->handle(call, call->method, bytes, len, call->server->service.arg);
    }
}

static void on_bad_message(struct grpc_stream *stream, const struct grpc_status *why)
{
    struct grpc_call *call = (struct grpc_call *)stream;

    end_response(call, why);
    if (call->observer)
        call->observer->closed(call->observer_arg);
}

static void on_peer_done(struct grpc_stream *stream)
{
    struct grpc_call *call = (struct grpc_call *)stream;

    if (!call->owned)
        end_response(call, &(struct grpc_status){GRPC_INTERNAL, "grpc: no whole request arrived"});
}

static void on_drained(struct grpc_stream *stream)
{
    struct grpc_call *call = (struct grpc_call *)stream;

    if (call->observer)
        call->observer->drained(call->observer_arg);
}

static void send_trailers(struct grpc_stream *stream)
{
    submit_status((struct grpc_call *)stream, false);
}

static void on_closed(struct grpc_stream *stream, const char *why UNUSED)
{
    struct grpc_call *call = (struct grpc_call *)stream;

    if (call->observer)
        call->observer->closed(call->observer_arg);
    else
        free_if_unused(call);
}

static void close_connection(struct grpc_link *link, const char *why)
{
    struct connection *connection = (struct connection *)link;

    LIST_REMOVE(connection, entry);
    grpc_link_close(link, why);
    free(connection);
}

static void on_connection(void *arg, int fd)
{
    static const struct grpc_link_ops ops = {
        .accept = on_accept_stream,
        .header = on_header,
        .message = on_message,
        .bad_message = on_bad_message,
        .closed = on_closed,
        .lost = close_connection,
        .peer_done = on_peer_done,
        .drained = on_drained,
        .send_trailers = send_trailers,
    };
    struct grpc_server *server = arg;
    struct connection *connection = NEW(struct connection);

    connection->server = server;
    connection->link = (struct grpc_link){&ops, server->service.message_limit};
    LIST_INSERT_HEAD(&server->connections, connection, entry);
    grpc_link_open(&connection->link,
                   bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE));
    if (is_overloaded(server))
        bufferevent_disable(connection->link.socket, EV_READ);
}

static int listen_at(const char *path, struct err *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path) {
        err_set(err, ERR_INVALID, "the socket path %s is longer than the limit of %zu bytes", path,
                sizeof address.sun_path - 1);
        return -1;
    }
    memcpy(address.sun_path, path, strlen(path));
    unlink(path);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof address) && !chmod(path, 0600) &&
        !listen(fd, SOMAXCONN))
        return fd;
    err_errno(err, "listen on %s", path);
    if (fd >= 0)
        close(fd);
    return -1;
}

struct grpc_server *grpc_server_new(const char *path, const struct grpc_service *service,
                                    struct err *err)
{
    int fd = listen_at(path, err);

    if (fd < 0)
        return NULL;

    struct grpc_server *server =
        NEW_WITH(struct grpc_server, .service = *service, .path = xstrdup(path), .users = 1);
    server->listener = listener_new(fd, on_connection, server);
    return server;
}

void grpc_server_free(struct grpc_server *server)
{
    if (!server)
        return;
    for (struct connection *each = LIST_FIRST(&server->connections), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        close_connection(&each->link, "the server stopped");
    }
    listener_free(server->listener);
    unlink(server->path);
    free(server->path);
    release_server(server);
}
