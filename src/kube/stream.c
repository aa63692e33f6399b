#include "kube/stream.h"

#include "kube/endpoint.h"
#include "net/fetch_pump.h"
#include "net/loop.h"

/* It outlives `on_open`, for as long as the connection does. */
struct kube_dial {
    LIST_ENTRY(kube_dial) link;
    struct endpoint *endpoint;
    void (*on_open)(void *arg, const struct kube_stream *stream, const char *failure);
    void *arg;
    struct credentials_wait wait;
    struct identity *identity;
    struct fetch fetch;
    struct fetch_pump *pump;
};

void kube_stream_cancel(struct kube_dial *dial)
{
    credentials_stop_waiting(&dial->wait);
    fetch_pump_free(dial->pump);
    fetch_stop(&dial->fetch);
    identity_release(dial->identity);
    LIST_REMOVE(dial, link);
    free(dial);
}

void endpoint_close_streams(struct endpoint *endpoint)
{
    for (struct kube_dial *dial = LIST_FIRST(&endpoint->streams), *next; dial; dial = next) {
        next = LIST_NEXT(dial, link);
        kube_stream_cancel(dial);
    }
    fetch_pool_free(endpoint->stream_pool);
}

static void refuse(struct kube_dial *dial, const char *failure)
{
    void (*on_open)(void *, const struct kube_stream *, const char *) = dial->on_open;
    void *arg = dial->arg;

    kube_stream_cancel(dial);
    on_open(arg, NULL, failure);
}

static void on_closed(void *dial)
{
    kube_stream_cancel(dial);
}

static void on_connected(void *arg, CURLcode result)
{
    struct kube_dial *dial = arg;
    const struct endpoint *endpoint = dial->endpoint;
    AUTO_BUF struct buf headers = {0};
    struct bufferevent *bytes;
    struct err err;

    if (result != CURLE_OK) {
        refuse(dial, endpoint_explain(endpoint, &dial->fetch, result));
        return;
    }
    dial->pump = fetch_pump_new(dial->fetch.easy, &bytes, on_closed, dial, &err);
    if (!dial->pump) {
        refuse(dial, err.text);
        return;
    }
    JS_EACH (line, endpoint_headers(endpoint, dial->identity))
        buf_printf(&headers, "%s\r\n", js_str(line, ""));

    struct kube_stream stream = {bytes, endpoint->url.path,
                                 endpoint_authorization(endpoint, dial->identity),
                                 buf_str(&headers), dial->identity};
    dial->on_open(dial->arg, &stream, NULL);
}

static void start_connecting(struct kube_dial *dial, struct identity *identity)
{
    SCRATCH;
    struct endpoint *endpoint = dial->endpoint;
    CURL *easy = endpoint_handle(endpoint, identity, "/");

    dial->identity = identity;
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    if (!endpoint->stream_pool)
        endpoint->stream_pool = fetch_pool_new();
    fetch_start(&dial->fetch, endpoint->stream_pool, easy);
}

static void on_credentials(void *dial, struct identity *identity, const char *failure)
{
    if (identity)
        start_connecting(dial, identity);
    else
        refuse(dial, failure);
}

struct kube_dial *kube_stream_open(struct kube_client *client,
                                   void (*on_open)(void *arg, const struct kube_stream *stream,
                                                   const char *failure),
                                   void *arg)
{
    struct kube_dial *dial = NEW(struct kube_dial);

    *dial = (struct kube_dial){
        .endpoint = kube_client_endpoint(client),
        .on_open = on_open,
        .arg = arg,
        .wait = {on_credentials, dial},
        .fetch = {.on_done = on_connected, .arg = dial},
    };
    LIST_INSERT_HEAD(&dial->endpoint->streams, dial, link);

    struct identity *identity = credentials_get(dial->endpoint->credentials, &dial->wait);
    if (identity)
        start_connecting(dial, identity);
    return dial;
}
