/* The way to one API server, which requests and raw streams share: address, proxy, TLS and
 * credentials. Private to the client. */
#pragma once

#include "base/jsonscan.h"
#include "kube/auth/credentials.h"
#include "kube/kubeconfig.h"
#include "net/fetch.h"
#include "net/url.h"

/* How long a client waits, and how much it reads. They may be changed before its first call. */
struct kube_limits {
    int64_t silence;        /* with calls open, before the server is probed */
    int64_t probe_timeout;  /* after which its connections count as dead */
    int64_t plugin_timeout; /* for one run of an exec plugin */
    size_t reply_bytes, line_bytes;
};

struct endpoint {
    struct kubeconfig config;
    struct kube_limits limits;
    struct credentials *credentials;
    struct url url;
    const char *origin; /* as libcurl is told, so with the TLS server name */
    const char *proxy;  /* "" for none */
    struct curl_slist *connect_to;
    bool uses_tls, may_send_token;
    struct fetch_pool *stream_pool;
    LIST_HEAD(, kube_dial) streams;
};

/* Takes over `config`. Call `endpoint_free` also on failure. */
bool endpoint_init(struct endpoint *endpoint, struct kubeconfig *config, struct err *err);
void endpoint_free(struct endpoint *endpoint);
/* Before `endpoint_free`. */
void endpoint_close_streams(struct endpoint *endpoint);

/* A handle for `path`. It borrows `identity`. */
CURL *endpoint_handle(const struct endpoint *endpoint, const struct identity *identity,
                      const char *path);
/* The value of the Authorization header in scratch memory, or NULL. */
const char *endpoint_authorization(const struct endpoint *endpoint,
                                   const struct identity *identity);
/* The header lines that every request carries, in scratch memory. */
json_t *endpoint_headers(const struct endpoint *endpoint, const struct identity *identity);
/* One line with the cause of a failed transfer, and a remedy where there is one. */
const char *endpoint_explain(const struct endpoint *endpoint, const struct fetch *fetch,
                             CURLcode result);
