#include "gateway/kubelet_reports.h"

#include "base/log.h"
#include "base/metrics.h"
#include "gateway/kubelet_filter.h"
#include "kube/streams/kubelet_get.h"
#include "net/loop.h"
#include "sync/from_host/nodes.h"

#include <string.h>
#include <sys/queue.h>

enum {
    /* These bound sublet's memory, and the work that a tenant can cause on the host's kubelets. */
    MAX_RUNNING = 8,
    MAX_REPORTS = 500,
    MAX_QUEUED = 256 << 10,
    STALL_SECONDS = 30,
};

static const struct page {
    const char *path, *content_type;
    /* NULL for the pods, which come from the tenant. A kubelet shows its own only to nodes/proxy.
     */
    void (*filter)(struct kubelet_filter *filter, struct buf *in, struct buf *out);
} pages[] = {
    {"/metrics", METRICS_TYPE, kubelet_filter_metrics},
    {"/metrics/cadvisor", METRICS_TYPE, kubelet_filter_metrics},
    {"/metrics/probes", METRICS_TYPE, kubelet_filter_metrics},
    {"/metrics/resource", METRICS_TYPE, kubelet_filter_metrics},
    {"/stats/summary", "application/json", kubelet_filter_summary},
    {"/pods", "application/json"},
};

struct kubelet_reports {
    const struct syncer *syncer;
    TAILQ_HEAD(, report) all; /* the first MAX_RUNNING run, and the rest wait */
    unsigned count;
};

struct report {
    TAILQ_ENTRY(report) link;
    struct kubelet_reports *reports;
    const struct page *page;
    char *node;
    bool only_cpu_and_memory, has_started, is_paused, is_complete;
    struct http_call *call;     /* until there is something to send */
    struct bufferevent *client; /* from then on */
    struct kubelet_get *get;
    struct kubelet_filter filter;
    const json_t *pod_keys; /* in the filter's arena */
    size_t pods_read, pods_sent;
};

static void free_report(struct report *report, int status, const char *text)
{
    if (report->call)
        http_reply_text(report->call, status, text);
    if (report->client)
        bufferevent_free(report->client);
    kubelet_get_cancel(report->get);
    kubelet_filter_free(&report->filter);
    TAILQ_REMOVE(&report->reports->all, report, link);
    report->reports->count--;
    free(report->node);
    free(report);
}

static void start_waiting(struct kubelet_reports *reports);

/* A reply that has begun lacks its last chunk then, so nobody takes it for whole. */
static void end(struct report *report, int status, const char *text)
{
    struct kubelet_reports *reports = report->reports;

    free_report(report, status, text);
    start_waiting(reports);
}

static void on_left(void *report)
{
    end(report, 503, "");
}

static bool is_backed_up(const struct report *report)
{
    return report->client &&
           evbuffer_get_length(bufferevent_get_output(report->client)) >= MAX_QUEUED;
}

static void send_pods(struct report *report);

static void on_drained(struct bufferevent *client, void *arg)
{
    struct report *report = arg;
    SCRATCH;

    if (evbuffer_get_length(bufferevent_get_output(client)))
        return;
    if (report->is_complete) {
        on_left(report);
    } else if (!report->page->filter) {
        send_pods(report);
    } else if (report->is_paused) {
        report->is_paused = false;
        kubelet_get_pause(report->get, false);
    }
}

static void on_client_event(struct bufferevent *client UNUSED, short what UNUSED, void *report)
{
    SCRATCH;

    on_left(report);
}

/* An empty one is the last. */
static void send_chunk(struct report *report, const char *text)
{
    if (report->call) {
        report->client = http_call_take(report->call);
        report->call = NULL;
        bufferevent_setcb(report->client, NULL, on_drained, on_client_event, report);
        bufferevent_setwatermark(report->client, EV_READ, 0, 1);
        bufferevent_set_timeouts(report->client, NULL, &(struct timeval){STALL_SECONDS, 0});
        evbuffer_add_printf(bufferevent_get_output(report->client),
                            "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nConnection: close\r\n"
                            "Transfer-Encoding: chunked\r\n\r\n",
                            report->page->content_type);
    }
    report->is_complete = !*text;
    evbuffer_add_printf(bufferevent_get_output(report->client), "%zx\r\n%s\r\n", strlen(text),
                        text);
}

static void send_pods(struct report *report)
{
    const struct cache *pods = report->reports->syncer->pods.tenant;

    while (!is_backed_up(report) && !report->is_complete) {
        const json_t *key = json_array_get(report->pod_keys, report->pods_read++);
        SCRATCH;

        if (!key) {
            send_chunk(report, "]}\n");
            send_chunk(report, "");
        } else if (scan_is(cache_peek(pods, js_str(key, "")), "spec.nodeName", report->node)) {
            json_t *pod = cache_get(pods, js_str(key, ""));

            js_del_fields(pod, "apiVersion kind");
            send_chunk(report,
                       scratch_printf("%s%s", report->pods_sent++ ? "," : "", js_dump(pod)));
        }
    }
}

static void on_data(void *arg, struct buf *received)
{
    struct report *report = arg;
    AUTO_BUF struct buf kept = {0};

    report->page->filter(&report->filter, received, &kept);
    if (kept.len)
        send_chunk(report, kept.data);
    if (is_backed_up(report)) {
        report->is_paused = true;
        kubelet_get_pause(report->get, true);
    }
}

static void on_done(void *arg, const struct kube_reply *reply)
{
    struct report *report = arg;

    report->get = NULL;
    if (reply->status == 200 && kubelet_filter_is_whole(&report->filter)) {
        send_chunk(report, "");
        return;
    }
    log_debug("cannot read %s of node %s: %s", report->page->path, report->node, reply->message);
    end(report, reply->status == 404 ? 404 : 502, reply->message);
}

static void start(struct report *report)
{
    const struct syncer *syncer = report->reports->syncer;

    report->has_started = true;
    if (report->page->filter) {
        const char *query = report->only_cpu_and_memory ? "?only_cpu_and_memory=true" : "";

        report->get = kubelet_get_start(
            syncer->host->client,
            &(struct kubelet_request){cache_get(syncer->host_nodes, report->node),
                                      scratch_printf("%s%s", report->page->path, query),
                                      js_get(syncer->config, "nodes.kubeletTLS"), on_data, on_done,
                                      report});
        return;
    }

    SCRATCH_IN(&report->filter.arena);
    report->pod_keys = cache_keys(syncer->pods.tenant, NULL);
    send_chunk(report, "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"metadata\":{},\"items\":[");
}

static void start_waiting(struct kubelet_reports *reports)
{
    struct report *report = TAILQ_FIRST(&reports->all);

    for (size_t i = 0; report && i < MAX_RUNNING; i++, report = TAILQ_NEXT(report, link))
        if (!report->has_started)
            start(report);
}

/* By the host's word, since the tenant can write any address into its own Nodes. */
const char *kubelet_reports_node(const struct syncer *syncer, const char *dialled)
{
    if (nodes_is_shown(syncer, dialled))
        return dialled;
    JS_EACH (key, cache_keys(cluster_cache(syncer->tenant, &RES_NODES), NULL)) {
        const char *name = js_str(key, "");
        SCRATCH;
        const json_t *addresses =
            scan_tree(cache_peek(syncer->host_nodes, name), "status.addresses");

        if (js_find(addresses, "address", dialled) && nodes_is_shown(syncer, name))
            return name;
    }
    return NULL;
}

static const struct page *find_page(const char *path)
{
    for (const struct page *page = pages; page < pages + COUNT(pages); page++)
        if (text_eq(path, page->path) || text_eq(path, scratch_printf("%s/", page->path)))
            return page;
    return NULL;
}

bool kubelet_reports_serve(struct kubelet_reports *reports, struct http_call *call,
                           const struct http_head *head, const char *dialled)
{
    const struct syncer *syncer = reports->syncer;
    const struct page *page = find_page(http_target_path(head->target));

    if (!page)
        return false;

    const char *node = kubelet_reports_node(syncer, dialled);
    if (!text_eq(head->method, "GET")) {
        http_reply_text(call, 405, "that method is not allowed here");
    } else if (reports->count >= MAX_REPORTS || cache_state(syncer->pods.tenant) != CACHE_SYNCED) {
        http_reply_text(call, 503, "sublet is busy; try again");
    } else if (!node) {
        http_reply_text(call, 404, "no node of the host stands behind this Node");
    } else {
        struct report *report = NEW(struct report);

        *report = (struct report){
            .reports = reports,
            .page = page,
            .node = xstrdup(node),
            .only_cpu_and_memory = http_target_is_set(head->target, "only_cpu_and_memory"),
            .call = call,
            .filter = {syncer},
        };
        TAILQ_INSERT_TAIL(&reports->all, report, link);
        reports->count++;
        http_call_observe(call, on_left, report);
        start_waiting(reports);
    }
    return true;
}

struct kubelet_reports *kubelet_reports_new(const struct syncer *syncer)
{
    struct kubelet_reports *reports = NEW(struct kubelet_reports);

    reports->syncer = syncer;
    TAILQ_INIT(&reports->all);
    return reports;
}

void kubelet_reports_free(struct kubelet_reports *reports)
{
    if (!reports)
        return;
    for (struct report *report = TAILQ_FIRST(&reports->all), *next; report; report = next) {
        next = TAILQ_NEXT(report, link);
        free_report(report, 503, "sublet is stopping");
    }
    free(reports);
}
