/* Serves HTTP/1.1 on connections that it is handed, plain or TLS. A malformed or oversized request
 * ends its connection, and an idle connection holds no buffer. */
#pragma once

#include "net/http.h"

#include <event2/bufferevent.h>

struct http_server;
struct http_call;

struct http_service {
    size_t head_limit, body_limit;
    /* Runs in a scratch scope, which `head` and `body` are in. From then on the handler owns the
     * call, and must reply to it or take its connection, even if the client has left. */
    void (*handle)(void *arg, struct http_call *call, const struct http_head *head,
                   const char *body, size_t len);
    void *arg;
    /* For a port that strangers reach: one more closes the oldest that is not being served. */
    size_t connection_limit;
};

struct http_server *http_server_new(const struct http_service *service);
/* Closes its connections. Calls that handlers still own stay valid. */
void http_server_free(struct http_server *server);
/* Takes over `stream`. */
void http_server_adopt(struct http_server *server, struct bufferevent *stream);

/* `on_left` is called, in a scratch scope, if the connection is lost before the reply. */
void http_call_observe(struct http_call *call, void (*on_left)(void *arg), void *arg);
/* Its connection, lent; NULL if the client has left. */
struct bufferevent *http_call_stream(const struct http_call *call);
/* The connection is closed after the reply. */
void http_call_make_last(struct http_call *call);

/* Each of the rest ends the call. */
void http_reply(struct http_call *call, int status, const char *content_type, const char *body);
void http_reply_text(struct http_call *call, int status, const char *text);
/* With the text in the status line, which is all that a refused tunnel's user is shown. */
void http_refuse_tunnel(struct http_call *call, int status, const char *text);
/* The connection, without callbacks; NULL if the client has left. */
struct bufferevent *http_call_take(struct http_call *call);
