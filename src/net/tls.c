#include "net/tls.h"

#include "net/loop.h"

#include <unistd.h>

void tls_tune_server(SSL_CTX *context)
{
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
}

struct bufferevent *tls_accept(SSL_CTX *context, int fd)
{
    SSL *tls = context ? SSL_new(context) : NULL;
    struct bufferevent *stream =
        tls ? bufferevent_openssl_socket_new(loop_base(), fd, tls, BUFFEREVENT_SSL_ACCEPTING,
                                             BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS)
            : NULL;

    if (!stream) {
        close(fd);
        return NULL;
    }
    bufferevent_openssl_set_allow_dirty_shutdown(stream, true);
    return stream;
}
