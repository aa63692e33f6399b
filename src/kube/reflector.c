#include "kube/reflector.h"

#include "base/digest.h"
#include "base/int.h"
#include "base/log.h"
#include "kube/cache_feed.h"
#include "kube/client.h"
#include "kube/discovery.h"
#include "net/loop.h"

#include <inttypes.h>

enum {
    PAGE_SIZE = 100,
    /* A page is held whole, and a hundred Secrets can be 140 MB. */
    PAGE_BYTES = 4 << 20,
};
#define SHORTEST_WATCH (5 * MINUTE)
#define STALLED_AFTER (30 * SECOND)

struct reflector {
    struct cache *cache;
    struct cache_options options;
    struct reflector_server server;
    char *resume_from; /* NULL: a list is due */
    struct kube_call *call;
    struct timer next;
    char *page_token;
    unsigned failures, page_size;
    bool takes_any_page; /* the server has sent too much for a page of one */
    int64_t made_at, watch_started;
};

static void start(void *arg);

static const char *describe(const struct reflector *reflector)
{
    return scratch_printf("%s %s", reflector->server.name,
                          cache_resource(reflector->cache)->plural);
}

static void back_off(struct reflector *reflector, int64_t limit)
{
    int64_t delay = clock_backoff(reflector->failures++, 100, limit);

    timer_start(&reflector->next, delay + (int64_t)random_below(delay / 4));
}

static void fail(struct reflector *reflector, const struct kube_reply *reply)
{
    bool unavailable = reply->status == 403 || reply->status == 404 || reply->status == 405;

    log_write(reflector->failures == 3 && !unavailable ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG,
              "cannot read %s: %s", describe(reflector), reply->message);
    if (unavailable) {
        xreplace(&reflector->resume_from, NULL);
        cache_set_state(reflector->cache, CACHE_UNAVAILABLE);
    }
    back_off(reflector, unavailable ? 5 * MINUTE : 8 * SECOND);
}

static void send_request(struct reflector *reflector, const char *query, const char *wrapper,
                         struct kube_request request)
{
    const char *selector = reflector->options.label_selector;
    const char *namespace = reflector->options.namespace, *name = reflector->options.name;
    const char *fields =
        name ? scratch_printf("metadata.name=%s", name) : reflector->options.field_selector;

    if (fields)
        query = scratch_printf("%s&fieldSelector=%s", query, text_url_escape(fields));
    request.path = scratch_printf(
        "%s?%s%s%s",
        resource_path(cache_resource(reflector->cache),
                      namespace ? namespace : reflector->server.namespace, "", ""),
        query, selector ? "&labelSelector=" : "", selector ? text_url_escape(selector) : "");
    if (reflector->options.metadata_only)
        request.accept =
            scratch_printf("application/json;as=%s;g=meta.k8s.io;v=v1,application/json", wrapper);
    request.background = reflector->options.background;
    request.arg = reflector;
    reflector->call = kube_send(reflector->server.client, &request);
}

static void request_page(struct reflector *reflector, const char *token);

static void shrink_pages(struct reflector *reflector)
{
    reflector->takes_any_page = reflector->page_size == 1;
    reflector->page_size = (reflector->page_size + 4) / 5;
}

static void on_page(void *arg, const struct kube_reply *reply)
{
    struct reflector *reflector = arg;
    struct span items = scan_get(reply->body, "items"), item = {0};
    struct span metadata = scan_get(reply->body, "metadata");

    reflector->call = NULL;
    if (text_eq(reply->reason, "TooLarge") && !reflector->takes_any_page) {
        shrink_pages(reflector);
        request_page(reflector, scratch_strdup(reflector->page_token));
        return;
    }
    if (!kube_ok(reply)) {
        fail(reflector, reply);
        return;
    }
    /* Whatever answered, it was not the API server, and its silence is not an empty list. */
    if (!items.len || !metadata.len) {
        fail(reflector, &(struct kube_reply){.message = "the reply is not a list"});
        return;
    }
    while (scan_next_item(items, &item)) {
        SCRATCH;

        cache_list_item(reflector->cache, item);
    }
    if (reply->body.len < PAGE_BYTES / 4)
        reflector->page_size = int_min(2 * (int64_t)reflector->page_size, PAGE_SIZE);
    if (*scan_str(metadata, "continue")) {
        request_page(reflector, scan_str(metadata, "continue"));
        return;
    }
    xreplace(&reflector->resume_from, scan_str(metadata, "resourceVersion"));
    cache_list_end(reflector->cache, reflector->resume_from);
    start(reflector);
}

static void request_page(struct reflector *reflector, const char *token)
{
    xreplace(&reflector->page_token, token);
    send_request(reflector,
                 scratch_printf("limit=%u%s%s", reflector->page_size, *token ? "&continue=" : "",
                                text_url_escape(token)),
                 "PartialObjectMetadataList",
                 (struct kube_request){.reply_bytes = reflector->takes_any_page ? 0 : PAGE_BYTES,
                                       .on_done = on_page});
}

static void on_watch_line(void *arg, struct span line)
{
    SCRATCH;
    struct reflector *reflector = arg;
    const char *type = scan_str(line, "type");
    struct span object = scan_get(line, "object");
    const char *version = scan_str(object, "metadata.resourceVersion");

    if (*version && text_among(type, "ADDED MODIFIED DELETED BOOKMARK")) {
        reflector->failures = 0;
        xreplace(&reflector->resume_from, version);
        cache_watch_event(reflector->cache, type, object);
        return;
    }
    /* Mostly 410 Gone. Whatever it is, events may have been missed. */
    log_debug("listing %s again: %s", describe(reflector), scan_str(object, "message"));
    kube_cancel(reflector->call);
    reflector->call = NULL;
    xreplace(&reflector->resume_from, NULL);
    back_off(reflector, 30 * SECOND);
}

static void on_watch_end(void *arg, const struct kube_reply *reply)
{
    struct reflector *reflector = arg;
    int64_t lasted = clock_monotonic() - reflector->watch_started;

    reflector->call = NULL;
    /* A watch that ends early is the first sign of a restart, and so of an upgrade. */
    discovery_check_version(reflector->server.discovery,
                            lasted < SHORTEST_WATCH ? SECOND : SHORTEST_WATCH);
    if (lasted > 10 * SECOND)
        reflector->failures = 0;
    if (reply->status == 410 || reply->status == 504)
        xreplace(&reflector->resume_from, NULL);
    if (kube_ok(reply))
        back_off(reflector, 8 * SECOND);
    else
        fail(reflector, reply);
}

static void start(void *arg)
{
    struct reflector *reflector = arg;

    if (!reflector->resume_from) {
        cache_list_begin(reflector->cache);
        request_page(reflector, "");
        return;
    }

    int64_t lifetime = SHORTEST_WATCH + (int64_t)random_below(SHORTEST_WATCH);
    reflector->watch_started = clock_monotonic();
    send_request(reflector,
                 scratch_printf("watch=true&allowWatchBookmarks=true&timeoutSeconds=%" PRId64
                                "&resourceVersion=%s",
                                lifetime / SECOND + 1, text_url_escape(reflector->resume_from)),
                 "PartialObjectMetadata",
                 (struct kube_request){.timeout = lifetime + 30 * SECOND,
                                       .on_line = on_watch_line,
                                       .on_done = on_watch_end});
}

bool reflector_keeps_failing(const struct reflector *reflector)
{
    return reflector->failures && clock_monotonic() - reflector->made_at > STALLED_AFTER;
}

bool reflector_is_watching(const struct reflector *reflector)
{
    /* The ordinary end of a watch counts as one. */
    return reflector->resume_from && reflector->failures <= 1;
}

void reflector_retry(struct reflector *reflector)
{
    reflector->failures = 0;
    if (!reflector->call)
        timer_start(&reflector->next, 0);
}

void reflector_restart_watch(struct reflector *reflector)
{
    if (!reflector->call || !reflector->resume_from)
        return;
    kube_cancel(reflector->call);
    reflector->call = NULL;
    timer_start(&reflector->next, 0);
}

struct reflector *reflector_new(struct cache *cache, struct cache_options options,
                                struct reflector_server server)
{
    struct reflector *reflector = NEW(struct reflector);

    *reflector = (struct reflector){cache, options, server, .page_size = PAGE_SIZE,
                                    .next = {start, reflector}};
    reflector->made_at = clock_monotonic();
    timer_start(&reflector->next, 0);
    return reflector;
}

void reflector_free(struct reflector *reflector)
{
    if (reflector->call)
        kube_cancel(reflector->call);
    timer_stop(&reflector->next);
    free(reflector->resume_from);
    free(reflector->page_token);
    free(reflector);
}
