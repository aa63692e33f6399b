#include "gateway/kubelet.h"

#include "base/metrics.h"
#include "kube/streams/exchange.h"
#include "kube/streams/spdy_pings.h"
#include "net/loop.h"
#include "net/relay.h"
#include "sync/messages.h"

#include <string.h>
#include <sys/queue.h>

static const struct metric streams_metric = {"sublet_streams",
                                             "Open logs, exec, attach and port-forward streams."};

#define CATCH_UP_LIMIT (3 * SECOND)
#define CATCH_UP_STEP (SECOND / 10)

#define NEGOTIATION                                                                                \
    "upgrade sec-websocket-extensions sec-websocket-protocol x-stream-protocol-version"
#define REQUEST_HEADERS NEGOTIATION " sec-websocket-key sec-websocket-version"
#define UPGRADE_HEADERS NEGOTIATION " sec-websocket-accept"

enum {
    MAX_CHUNK_LINE = 1024
};

struct kubelet {
    const struct syncer *syncer;
    LIST_HEAD(, stream) streams;
    unsigned count;
};

/* It waits for its pod's copy, then for the host's answer, and then relays. */
struct stream {
    LIST_ENTRY(stream) link;
    struct kubelet *kubelet;
    struct http_call *call; /* until it is answered */
    struct buf method, target, upgrade_headers;
    char *pod;
    bool upgrades, is_spdy;
    int64_t deadline;
    struct timer retry;
    struct kube_exchange *exchange;
    struct relay *relay;
    struct spdy_pings pings;
    size_t chunk_left;
};

static void forget_request(struct stream *stream)
{
    buf_free(&stream->method);
    buf_free(&stream->target);
    buf_free(&stream->upgrade_headers);
}

static void end(struct stream *stream, int status, const char *text)
{
    if (stream->call)
        http_reply_text(stream->call, status, text);
    timer_stop(&stream->retry);
    kube_exchange_cancel(stream->exchange);
    relay_free(stream->relay);
    spdy_pings_stop(&stream->pings);
    forget_request(stream);
    LIST_REMOVE(stream, link);
    stream->kubelet->count--;
    metrics_add(&streams_metric, -1, NULL);
    free(stream->pod);
    free(stream);
}

static void abandon(void *stream)
{
    end(stream, 503, "sublet is stopping");
}

static void on_relayed(void *arg)
{
    struct stream *stream = arg;

    stream->relay = NULL;
    abandon(stream);
}

/* A log must end with its connection. Go's client gives the last bytes of a chunked or counted body
 * together with the end, and the API server's WebSocket writer drops those. */
static bool unchunk(void *state, struct evbuffer *from, struct evbuffer *to)
{
    size_t *left = state;

    while (evbuffer_get_length(from)) {
        if (*left) {
            int moved = evbuffer_remove_buffer(from, to, *left);

            if (moved <= 0)
                return false;
            *left -= (size_t)moved;
            continue;
        }

        char *line = evbuffer_readln(from, NULL, EVBUFFER_EOL_CRLF);
        if (!line)
            return evbuffer_get_length(from) < MAX_CHUNK_LINE;
        *left = strtoul(line, NULL, 16);

        bool is_last = *line && !*left;
        free(line);
        if (is_last)
            return false;
    }
    return true;
}

/* Only an upgrade opens the way to the host: bytes after any other request would be read there as
 * a second one, with sublet's rights. */
static void start_relay(struct stream *stream, const struct kube_answer *answer)
{
    bool upgraded = stream->upgrades && answer->status == 101;
    struct bufferevent *client = http_call_take(stream->call);
    struct relay_options options = {.one_way = !upgraded};
    AUTO_BUF struct buf head = {0};

    if (upgraded && stream->is_spdy)
        options = spdy_pings_start(&stream->pings, client, SPDY_PING_PAUSE);
    if (!upgraded && http_header(answer->head, "Transfer-Encoding")) {
        options.convert[0] = unchunk;
        options.state = &stream->chunk_left;
    }
    stream->call = NULL;
    buf_add_str(&head, upgraded ? "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n"
                                : "HTTP/1.1 200 OK\r\nConnection: close\r\n");
    http_copy_headers(&head, answer->head, upgraded ? UPGRADE_HEADERS : "content-type");
    buf_add_str(&head, "\r\n");
    bufferevent_write(client, head.data, head.len);
    stream->relay = relay_start_with(answer->bytes, client, &options, on_relayed, stream);
}

static void pass_refusal(struct stream *stream, const struct kube_answer *answer)
{
    const struct syncer *syncer = stream->kubelet->syncer;
    const json_t *pod = cache_get(syncer->pods.tenant, stream->pod);
    /* The tenant's API server puts the same words in front again. */
    const char *text = text_replace(message_to_tenant(syncer, answer->failure, pod),
                                    "Internal error occurred: ", "");

    if (answer->status == 401 || answer->status == 403)
        end(stream, 500,
            "the host does not let sublet do this; its administrator must grant get and create on "
            "pods/log, pods/exec, pods/attach and pods/portforward");
    else if (answer->status < 400)
        end(stream, 500, scratch_printf("cannot reach the host: %s", text));
    else
        end(stream, answer->status, text);
}

static void on_answer(void *arg, const struct kube_answer *answer)
{
    struct stream *stream = arg;

    stream->exchange = NULL;
    if (answer->bytes)
        start_relay(stream, answer);
    else
        pass_refusal(stream, answer);
}

static void ask_host(void *arg)
{
    struct stream *stream = arg;
    const struct syncer *syncer = stream->kubelet->syncer;
    struct kubelet_route route = kubelet_route(syncer, stream->method.data, stream->target.data);
    bool is_loading = cache_state(syncer->pods.tenant) == CACHE_LOADING;

    if (route.may_pass && (is_loading || clock_monotonic() < stream->deadline)) {
        timer_start(&stream->retry, CATCH_UP_STEP);
        return;
    }
    if (!route.target) {
        end(stream, route.status, route.refusal);
        return;
    }
    stream->pod = xstrdup(route.pod);
    stream->upgrades = route.upgrades && stream->upgrade_headers.len;

    const char *headers = stream->upgrades ? stream->upgrade_headers.data : "Connection: close\r\n";
    stream->is_spdy = spdy_is_asked_for(headers);
    stream->exchange = kube_exchange_start(
        syncer->host->client, &(struct kube_exchange_request){stream->method.data, route.target,
                                                              headers, on_answer, stream});
    forget_request(stream);
}

void kubelet_serve(struct kubelet *kubelet, struct http_call *call, const struct http_head *head)
{
    if (kubelet->count >= KUBELET_MAX_STREAMS) {
        http_reply_text(call, 500,
                        scratch_printf("this cluster has %d streams open, which is the limit",
                                       KUBELET_MAX_STREAMS));
        return;
    }

    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){.kubelet = kubelet,
                              .call = call,
                              .deadline = clock_monotonic() + CATCH_UP_LIMIT,
                              .retry = {ask_host, stream}};
    LIST_INSERT_HEAD(&kubelet->streams, stream, link);
    kubelet->count++;
    metrics_add(&streams_metric, 1, NULL);
    buf_add_str(&stream->method, head->method);
    buf_add_str(&stream->target, head->target);
    if (http_header(head, "Upgrade")) {
        buf_add_str(&stream->upgrade_headers, "Connection: Upgrade\r\n");
        http_copy_headers(&stream->upgrade_headers, head, REQUEST_HEADERS);
    }
    http_call_observe(call, abandon, stream);
    ask_host(stream);
}

struct kubelet *kubelet_new(const struct syncer *syncer)
{
    struct kubelet *kubelet = NEW(struct kubelet);

    kubelet->syncer = syncer;
    return kubelet;
}

void kubelet_free(struct kubelet *kubelet)
{
    if (!kubelet)
        return;
    for (struct stream *stream = LIST_FIRST(&kubelet->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        abandon(stream);
    }
    free(kubelet);
}
