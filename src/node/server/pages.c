#include "node/server/pages.h"

#include "base/heap.h"
#include "base/metrics.h"
#include "net/loop.h"
#include "net/monitor.h"
#include "node/pod/pods.h"
#include "node/pod/status.h"
#include "node/stats/cadvisor.h"
#include "node/stats/disk_usage.h"
#include "node/stats/inventory.h"
#include "node/stats/kubelet_metrics.h"
#include "node/stats/reading.h"
#include "node/stats/summary.h"

#include <sys/queue.h>

enum page {
    PAGE_NONE,
    PAGE_PODS,
    PAGE_PROBES,
    PAGE_METRICS,
    PAGE_CADVISOR,
    PAGE_SUMMARY,
    PAGE_SHORT_SUMMARY
};

struct request {
    TAILQ_ENTRY(request) link;
    struct http_call *call;
    enum page page;
};

/* While `inventory` is set, all of it belongs to a thread. */
struct work {
    enum page page;
    char *inventory;
    char *cpu_sample; /* from the last summary */
    struct buf text;
};

struct pages {
    struct node *node;
    TAILQ_HEAD(, request) requests;
    struct disk_usage *disks;
    struct work work;
    struct timer next, tidy;
};

static enum page page_at(const char *path)
{
    return text_among(path, "/pods /pods/")                     ? PAGE_PODS
           : text_eq(path, "/metrics/probes")                   ? PAGE_PROBES
           : text_eq(path, "/metrics")                          ? PAGE_METRICS
           : text_eq(path, "/metrics/cadvisor")                 ? PAGE_CADVISOR
           : text_among(path, "/stats/summary /stats/summary/") ? PAGE_SUMMARY
                                                                : PAGE_NONE;
}

bool pages_include(const char *path)
{
    return page_at(path) != PAGE_NONE;
}

/* With the status that the node has worked out, which the API server may not have yet. */
static void write_pods(const struct node *node, struct buf *out)
{
    const char *separator = "";

    buf_add_str(out, "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"metadata\":{},\"items\":[");
    JS_EACH (uid, pods_uids(node)) {
        const struct pod_record *record = record_get(node, js_str(uid, ""));
        SCRATCH;

        if (!record || record->is_gone)
            continue;

        json_t *pod = record_wanted(record);
        if (record->status)
            pod = pod_status_merge(pod, js_parse_text(record->status));
        js_del_fields(pod, "apiVersion kind");
        buf_printf(out, "%s%s", separator, js_dump(pod));
        separator = ",";
    }
    buf_add_str(out, "]}\n");
}

static void answer_all(struct pages *pages, enum page page, const struct buf *text)
{
    bool is_json = page == PAGE_PODS || page >= PAGE_SUMMARY;

    for (struct request *request = TAILQ_FIRST(&pages->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->page != page)
            continue;
        TAILQ_REMOVE(&pages->requests, request, link);
        http_reply(request->call, 200, is_json ? "application/json" : METRICS_TYPE, buf_str(text));
        free(request);
    }
    timer_start(&pages->next, 0);
    timer_start(&pages->tidy, SECOND);
}

static void read_cgroups(void *arg)
{
    struct work *work = &((struct pages *)arg)->work;
    json_t *inventory = js_parse_text(work->inventory);

    if (work->page == PAGE_CADVISOR) {
        reading_take(inventory);
        cadvisor_write(inventory, &work->text);
    } else {
        xreplace(&work->cpu_sample,
                 js_dump(reading_take_with_rates(inventory, js_parse_text(work->cpu_sample))));
        summary_write(inventory, work->page == PAGE_SHORT_SUMMARY, &work->text);
    }
}

static void on_cgroups_read(void *arg)
{
    struct pages *pages = arg;

    xreplace(&pages->work.inventory, NULL);
    answer_all(pages, pages->work.page, &pages->work.text);
    buf_free(&pages->work.text);
}

static bool shows_disks(enum page page, const json_t *inventory)
{
    return page == PAGE_METRICS ? json_array_size(js_select(inventory, "pods[].volumes[].claim"))
                                : page != PAGE_SHORT_SUMMARY;
}

static void measure(struct pages *pages, enum page page)
{
    json_t *inventory = inventory_of(pages->node);
    int64_t wait = shows_disks(page, inventory) ? disk_usage_refresh(pages->disks, inventory) : 0;
    AUTO_BUF struct buf text = {0};

    js_set(inventory, "disks", disk_usage_last(pages->disks));
    if (wait) {
        timer_start(&pages->next, wait);
    } else if (page == PAGE_METRICS) {
        monitor_answer(pages->node->monitor, "/metrics", &text);
        kubelet_metrics_write(pages->node, inventory, &text);
        answer_all(pages, page, &text);
    } else {
        pages->work.page = page;
        pages->work.inventory = xstrdup(js_dump(inventory));
        loop_offload(read_cgroups, on_cgroups_read, pages);
    }
}

static void serve_next(void *arg)
{
    struct pages *pages = arg;
    const struct request *first = TAILQ_FIRST(&pages->requests);
    AUTO_BUF struct buf text = {0};

    if (!first || pages->work.inventory)
        return;
    if (first->page >= PAGE_METRICS) {
        measure(pages, first->page);
        return;
    }
    (first->page == PAGE_PODS ? write_pods : kubelet_metrics_write_probes)(pages->node, &text);
    answer_all(pages, first->page, &text);
}

void pages_serve(struct pages *pages, struct http_call *call, const char *target)
{
    struct request *request =
        NEW_WITH(struct request, .call = call, .page = page_at(http_target_path(target)));

    if (request->page == PAGE_SUMMARY && http_target_is_set(target, "only_cpu_and_memory"))
        request->page = PAGE_SHORT_SUMMARY;
    TAILQ_INSERT_TAIL(&pages->requests, request, link);
    timer_start(&pages->next, 0);
}

static void tidy(void *arg UNUSED)
{
    heap_release();
}

struct pages *pages_new(struct node *node)
{
    struct pages *pages = NEW(struct pages);

    *pages = (struct pages){node, .disks = disk_usage_new(node, serve_next, pages),
                            .next = {serve_next, pages}, .tidy = {tidy}};
    TAILQ_INIT(&pages->requests);
    return pages;
}

void pages_free(struct pages *pages)
{
    loop_abandon(pages);
    for (struct request *request = TAILQ_FIRST(&pages->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        http_reply_text(request->call, 503, "the node is stopping");
        free(request);
    }
    timer_stop(&pages->next);
    timer_stop(&pages->tidy);
    disk_usage_free(pages->disks);
    free(pages->work.inventory);
    free(pages->work.cpu_sample);
    buf_free(&pages->work.text);
    free(pages);
}
