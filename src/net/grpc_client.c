#include "net/grpc_client.h"

#include "base/text.h"
#include "net/grpc_link.h"
#include "net/loop.h"

#include <errno.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    REPLY_LIMIT = 256 << 20,
    PROBE_SECONDS = 5,
};

struct call {
    struct grpc_stream stream;
    LIST_ENTRY(call) entry;
    const ProtobufCMessageDescriptor *reply_type;
    grpc_reply_fn *done; /* NULL once called */
    void (*on_message)(void *arg, const void *reply);
    void *arg;
    struct timer timer; /* the deadline; once the stream is closed, the delivery */
    struct buf reply;
    bool has_status;
    struct grpc_status status;
};

struct grpc_client {
    struct grpc_link link;
    bool connected;
    struct sockaddr_storage address;
    socklen_t address_len;
    char *host, *authority;
    SSL_CTX *tls;
    LIST_HEAD(, call) calls;
};

static void free_call(struct call *call)
{
    LIST_REMOVE(call, entry);
    timer_stop(&call->timer);
    buf_free(&call->reply);
    free(call);
}

static void deliver(struct call *call)
{
    grpc_reply_fn *done = call->done;
    const void *reply = NULL;

    if (!call->status.code && call->reply.data)
        reply = grpc_unpack(call->reply_type, call->reply.data, call->reply.len);
    if (!call->status.code && !reply)
        grpc_fail(&call->status, GRPC_INTERNAL, "%s",
                  call->on_message ? "the stream has ended" : "the reply is missing or malformed");
    buf_free(&call->reply);
    call->done = NULL;
    if (done)
        done(call->arg, &call->status, reply);
}

static void abandon(struct grpc_stream *stream, const struct grpc_status *why)
{
    struct call *call = (struct call *)stream;

    call->status = *why;
    call->has_status = stream->deaf = true;
    nghttp2_submit_rst_stream(stream->link->session, 0, stream->id, NGHTTP2_CANCEL);
    grpc_link_flush(stream->link);
}

static void on_timer(void *arg)
{
    struct call *call = arg;
    bool open = call->stream.link != NULL;

    if (open)
        abandon(&call->stream, &(struct grpc_status){GRPC_DEADLINE_EXCEEDED, "no reply in time"});
    deliver(call);
    if (!open)
        free_call(call);
}

static void on_header(struct grpc_stream *stream, const char *name, const char *value)
{
    struct call *call = (struct call *)stream;
    int64_t code;

    if (stream->deaf)
        return;
    if (text_eq(name, "grpc-status")) {
        call->has_status = true;
        call->status.code = text_to_int(value, &code) && code >= 0 && code <= UINT8_MAX
                                ? (enum grpc_code)code
                                : GRPC_UNKNOWN;
    } else if (text_eq(name, "grpc-message")) {
        char *text = evhttp_uridecode(value, 0, NULL);

        grpc_fail(&call->status, call->status.code, "%s", text ? text : value);
        free(text);
    } else if (text_eq(name, ":status") && !text_eq(value, "200")) {
        call->has_status = true;
        grpc_fail(&call->status, GRPC_UNKNOWN, "not a gRPC server: HTTP status %s", value);
    }
}

static void on_message(struct grpc_stream *stream, const char *bytes, size_t len)
{
    struct call *call = (struct call *)stream;

    if (!call->on_message) {
        buf_truncate(&call->reply, 0);
        buf_add(&call->reply, bytes, len);
        return;
    }

    const void *reply = grpc_unpack(call->reply_type, bytes, len);
    if (reply)
        call->on_message(call->arg, reply);
    else
        abandon(stream, &(struct grpc_status){GRPC_INTERNAL, "a reply is malformed"});
}

static void on_closed(struct grpc_stream *stream, const char *why)
{
    struct call *call = (struct call *)stream;

    if (!call->has_status)
        grpc_fail(&call->status, GRPC_UNAVAILABLE, "%s", why);
    timer_start(&call->timer, 0);
}

static void disconnect(struct grpc_link *link, const char *why)
{
    struct grpc_client *client = (struct grpc_client *)link;

    if (client->connected)
        grpc_link_close(link, why);
    client->connected = false;
}

static struct bufferevent *start_tls(const struct grpc_client *client, int fd)
{
    SSL *session = SSL_new(client->tls);

    if (!session)
        abort(); /* out of memory */
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), client->host)) {
        SSL_set1_host(session, client->host);
        SSL_set_tlsext_host_name(session, client->host);
    }
    SSL_set_verify(session, SSL_VERIFY_PEER, NULL);
    SSL_set_alpn_protos(session, (const uint8_t *)"\2h2", 3);
    return bufferevent_openssl_socket_new(loop_base(), fd, session, BUFFEREVENT_SSL_CONNECTING,
                                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
}

static bool connect_link(struct grpc_client *client, struct grpc_status *status)
{
    static const struct grpc_link_ops ops = {
        .header = on_header,
        .message = on_message,
        .bad_message = abandon,
        .closed = on_closed,
        .lost = disconnect,
    };
    int fd = socket(client->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (connect(fd, (struct sockaddr *)&client->address, client->address_len) &&
                   errno != EINPROGRESS)) {
        grpc_fail(status, GRPC_UNAVAILABLE, "connect: %s", strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    if (client->host)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    client->link = (struct grpc_link){&ops, REPLY_LIMIT};
    grpc_link_open(&client->link,
                   client->tls ? start_tls(client, fd)
                               : bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE));
    client->connected = true;
    return true;
}

static bool submit(struct grpc_client *client, const struct grpc_request *request,
                   struct call *call)
{
    SCRATCH;
    nghttp2_nv headers[] = {
        http2_header(":method", "POST"),
        http2_header(":scheme", client->tls ? "https" : "http"),
        http2_header(":path", request->path),
        http2_header(":authority", client->authority),
        http2_header("content-type", "application/grpc"),
        http2_header("te", "trailers"),
        http2_header("user-agent", "sublet/" SUBLET_VERSION),
        http2_header("grpc-timeout", scratch_printf("%" PRId64 "S", request->timeout / SECOND + 1)),
    };
    nghttp2_data_provider body = grpc_stream_provider(&call->stream);
    struct buf message = {0};
    size_t count = COUNT(headers) - (request->on_message != NULL); /* the timeout is the last */

    call->stream.id =
        nghttp2_submit_request(client->link.session, NULL, headers, count, &body, &call->stream);
    if (call->stream.id < 0) {
        disconnect(&client->link, nghttp2_strerror(call->stream.id));
        return grpc_fail(&call->status, GRPC_UNAVAILABLE, "%s", nghttp2_strerror(call->stream.id));
    }
    grpc_stream_attach(&call->stream, &client->link);
    grpc_pack(request->message, &message);
    grpc_stream_send(&call->stream, &message);
    grpc_stream_end(&call->stream);
    return true;
}

void grpc_client_call(struct grpc_client *client, const struct grpc_request *request,
                      grpc_reply_fn *done, void *arg)
{
    struct call *call = NEW(struct call);

    *call = (struct call){.reply_type = request->reply_type,
                          .done = done,
                          .on_message = request->on_message,
                          .arg = arg,
                          .timer = {on_timer, call}};
    LIST_INSERT_HEAD(&client->calls, call, entry);

    bool sent =
        (client->connected || connect_link(client, &call->status)) && submit(client, request, call);
    if (!sent || !request->on_message)
        timer_start(&call->timer, sent ? request->timeout : 0);
}

static bool answers(const struct addrinfo *address, struct err *err)
{
    struct timeval patience = {PROBE_SECONDS};
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) &&
              !connect(fd, address->ai_addr, address->ai_addrlen);

    if (!ok)
        err_set(err, ERR_RETRY, "%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool use_tcp(struct grpc_client *client, const char *authority, struct err *err)
{
    const char *colon = strrchr(authority, ':');
    struct addrinfo *found;

    if (!colon || colon == authority || strchr(colon, ']'))
        return err_set(err, ERR_INVALID, "the URL needs a host and a port");

    size_t bracket = authority[0] == '[' && colon[-1] == ']';
    client->authority = xstrndup(authority, strcspn(authority, "/"));
    client->host = xstrndup(authority + bracket, colon - authority - 2 * bracket);

    int failure = getaddrinfo(client->host, scratch_strndup(colon + 1, strcspn(colon + 1, "/")),
                              &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return err_set(err, ERR_RETRY, "%s", gai_strerror(failure));
    for (const struct addrinfo *each = found; each && !client->address_len; each = each->ai_next) {
        if (answers(each, err)) {
            memcpy(&client->address, each->ai_addr, each->ai_addrlen);
            client->address_len = each->ai_addrlen;
        }
    }
    freeaddrinfo(found);
    return client->address_len != 0;
}

static bool use_unix(struct grpc_client *client, const char *path, struct err *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path)
        return err_set(err, ERR_INVALID, "the path is longer than the limit of %zu bytes",
                       sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    memcpy(&client->address, &address, sizeof address);
    client->address_len = sizeof address;
    client->authority = xstrdup("localhost");
    return true;
}

static bool use_url(struct grpc_client *client, const char *url, SSL_CTX *tls, struct err *err)
{
    if (text_starts(url, "unix://"))
        return use_unix(client, url + strlen("unix://"), err);
    if (text_starts(url, "http://"))
        return use_tcp(client, url + strlen("http://"), err);
    if (!text_starts(url, "https://"))
        return err_set(err, ERR_INVALID, "the URL must start with unix://, http:// or https://");
    if (!tls || !SSL_CTX_up_ref(tls))
        return err_set(err, ERR_INVALID, "TLS is not set up");
    client->tls = tls;
    return use_tcp(client, url + strlen("https://"), err);
}

struct grpc_client *grpc_client_new(const char *url, SSL_CTX *tls, struct err *err)
{
    struct grpc_client *client = NEW(struct grpc_client);
    SCRATCH;

    if (use_url(client, url, tls, err))
        return client;
    err_wrap(err, "connect to %s", url);
    grpc_client_free(client);
    return NULL;
}

struct grpc_client *grpc_client_at(const struct address *address)
{
    struct grpc_client *client = NEW(struct grpc_client);
    SCRATCH;

    client->address_len = address_size(address);
    memcpy(&client->address, address, client->address_len);
    client->host = xstrdup(address_ip(address));
    client->authority = xstrdup(address_text(address));
    return client;
}

void grpc_client_free(struct grpc_client *client)
{
    if (!client)
        return;
    disconnect(&client->link, "the client was closed");
    for (struct call *call = LIST_FIRST(&client->calls), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        free_call(call);
    }
    SSL_CTX_free(client->tls);
    free(client->host);
    free(client->authority);
    free(client);
}
