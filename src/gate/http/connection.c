#include "gate/http/connection.h"

#include "base/arena.h"
#include "gate/http/protocol.h"
#include "net/address.h"
#include "net/loop.h"
#include "net/tls.h"

#include <string.h>

/* As kube-apiserver. */
#define HANDSHAKE_LIMIT (32 * SECOND)
#define IDLE_LIMIT (90 * SECOND)

struct http_connection {
    struct protocol_link link;
    const struct http_observer *observer;
    const struct protocol *protocol; /* after the handshake */
    void *state;
    struct timer idle;
};

static int choose_protocol(SSL *tls UNUSED, const unsigned char **chosen, unsigned char *len,
                           const unsigned char *offered, unsigned offered_len, void *arg UNUSED)
{
    static const unsigned char own[] = "\2h2\10http/1.1";

    return offered_len && SSL_select_next_proto((unsigned char **)chosen, len, own, sizeof own - 1,
                                                offered, offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

void http_connection_offer_protocols(SSL_CTX *context)
{
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
}

static bool has_output(const struct http_connection *self)
{
    return evbuffer_get_length(bufferevent_get_output(self->link.stream));
}

static void advance(struct http_connection *self)
{
    SCRATCH;

    if (!self->protocol)
        return;

    enum protocol_state state = self->protocol->advance(self->state);
    if (state == PROTOCOL_FAILED || (state == PROTOCOL_CLOSING && !has_output(self))) {
        if (state == PROTOCOL_CLOSING)
            SSL_shutdown(bufferevent_openssl_get_ssl(self->link.stream));
        self->observer->on_end(self->link.arg);
        return;
    }
    if (state == PROTOCOL_BUSY)
        timer_stop(&self->idle);
    else if (!timer_pending(&self->idle))
        timer_start(&self->idle, IDLE_LIMIT);
    if (self->link.stream)
        exchange_pace(self->link.stream);
}

static void on_due(evutil_socket_t fd UNUSED, short what UNUSED, void *self)
{
    advance(self);
}

static void on_progress(struct bufferevent *stream UNUSED, void *self)
{
    advance(self);
}

/* A reader may take as long over the end of a reply as over the rest of it. */
static void on_idle(void *arg)
{
    struct http_connection *self = arg;

    if (!self->protocol) {
        self->observer->on_end(self->link.arg);
        return;
    }
    if (!has_output(self))
        self->protocol->leave(self->state);
    advance(self);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    struct http_connection *self = arg;
    SSL *tls = bufferevent_openssl_get_ssl(stream);
    const unsigned char *chosen;
    unsigned len;
    SCRATCH;

    if (what != BEV_EVENT_CONNECTED || self->protocol) {
        self->observer->on_end(self->link.arg);
        return;
    }
    SSL_get0_alpn_selected(tls, &chosen, &len);
    self->observer->on_handshake(self->link.arg, tls);
    self->protocol = len == 2 && !memcmp(chosen, "h2", len) ? &serve_http2 : &serve_http1;
    self->state = self->protocol->start(&self->link);
    timer_stop(&self->idle);
    advance(self);
}

struct http_connection *http_connection_new(SSL_CTX *context, int fd,
                                            const struct http_observer *observer, void *arg)
{
    address_tune_connection(fd);

    struct bufferevent *stream = tls_accept(context, fd);
    if (!stream)
        return NULL;

    struct http_connection *self = NEW(struct http_connection);
    *self = (struct http_connection){
        .link = {stream, event_new(loop_base(), -1, 0, on_due, self), observer->on_exchange, arg},
        .observer = observer,
        .idle = {on_idle, self},
    };
    bufferevent_setcb(stream, on_progress, on_progress, on_event, self);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
    timer_start(&self->idle, HANDSHAKE_LIMIT);
    return self;
}

void http_connection_free(struct http_connection *self)
{
    if (self->protocol)
        self->protocol->free(self->state);
    if (self->link.stream)
        bufferevent_free(self->link.stream);
    event_free(self->link.due);
    timer_stop(&self->idle);
    free(self);
}
