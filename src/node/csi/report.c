#include "node/csi/report.h"

#include "base/digest.h"
#include "base/int.h"
#include "base/log.h"
#include "kube/client.h"
#include "node/csi/volume.h"
#include "node/plugin/watcher.h"
#include "reconcile/diff.h"

#define NODE_IDS "csi.volume.kubernetes.io/nodeid"

static const struct resource RES_CSI_NODES = {"storage.k8s.io/v1", "CSINode", "csinodes", false};

struct csi_report {
    struct reconciler *reconciler;
    bool has_had_drivers;
    uint64_t reported; /* the hash of what the CSINode was last seen to say */
    unsigned failures;
    int64_t retry_at;
};

/* What one plan wants of the CSINode. */
struct wish {
    struct node *node;
    const json_t *own, *drivers;
    uint64_t hash;
};

static json_t *entry_of(const json_t *driver)
{
    json_t *entry =
        json_pack("{ss ss so}", "name", js_str(driver, "name"), "nodeID", js_str(driver, "node_id"),
                  "topologyKeys", js_keys(js_get(driver, "topology.segments")));

    if (js_int(driver, "max_volumes") > 0)
        js_set_int(entry, "allocatable.count", int_min(js_int(driver, "max_volumes"), INT32_MAX));
    return entry;
}

json_t *csi_report_entries(const json_t *stored, const json_t *drivers)
{
    json_t *entries = json_array();

    JS_EACH (old, stored) {
        const json_t *driver = json_object_get(drivers, js_str(old, "name"));

        if (driver && diff_equal(old, entry_of(driver)))
            json_array_append(entries, old);
    }
    JS_EACH (name, js_keys(drivers))
        if (!js_find(stored, "name", js_str(name, "")))
            json_array_append(entries, entry_of(json_object_get(drivers, js_str(name, ""))));
    return entries;
}

static void fail(struct plan *plan, struct csi_report *report, const char *message)
{
    if (report->failures == 3)
        log_warn("update the CSINode: %s", message);
    report->retry_at = plan->now + clock_backoff(report->failures++, SECOND / 2, MINUTE);
    plan_again_at(plan, report->retry_at);
}

static void on_written(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct node *node = arg;

    /* Even a success counts, in case a webhook changes what was written. */
    fail(plan, node->csi_report, kube_ok(reply) ? "it took more than one write" : reply->message);
}

static void on_read(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct wish *wish = arg;
    struct node *node = wish->node;
    struct csi_report *report = node->csi_report;
    const char *name = node->options.name;
    const json_t *stored = kube_ok(reply) ? scan_tree(reply->body, "") : NULL;
    json_t *desired = stored ? js_copy(stored) : obj_new(&RES_CSI_NODES, NULL, name);

    if (!stored && reply->status != 404) {
        fail(plan, report, reply->message);
        return;
    }
    js_set(desired, "spec.drivers",
           csi_report_entries(js_get(stored, "spec.drivers"), wish->drivers));
    js_set(desired, "metadata.ownerReferences",
           json_pack("[{ss ss ss ss}]", "apiVersion", "v1", "kind", "Node", "name", name, "uid",
                     obj_uid(wish->own)));
    if (stored && diff_equal(stored, desired)) {
        report->reported = wish->hash;
        report->failures = 0;
        return;
    }
    report->reported = 0;
    plan_request(plan, node->cluster, stored ? "PUT" : "POST",
                 resource_path(&RES_CSI_NODES, NULL, stored ? name : NULL, NULL), desired,
                 .answered = on_written, .arg = node);
}

static void plan_drivers(struct plan *plan, struct node *node, const json_t *own)
{
    struct csi_report *report = node->csi_report;
    const json_t *drivers = plugin_watcher_drivers(node);
    json_t *desired = js_copy(own), *ids = json_object();
    struct wish *wish = SCRATCH_NEW(struct wish, node, own, drivers,
                                    digest_number(obj_uid(own), js_dump(drivers), NULL));

    report->has_had_drivers |= json_object_size(drivers) || obj_annotation(own, NODE_IDS);
    if (!report->has_had_drivers)
        return;
    JS_EACH_KEY (name, driver, drivers) {
        json_object_set(ids, name, js_get(driver, "node_id"));
        JS_EACH_KEY (key, value, js_get(driver, "topology.segments"))
            if (!obj_label(own, key))
                obj_set_label(desired, key, js_str(value, ""));
    }
    obj_set_annotation(desired, NODE_IDS, json_object_size(ids) ? js_dump_like_go(ids) : NULL);
    plan_update(plan, node->node_cache, own, desired, .shared = true, .optional = true,
                .owned = "metadata.labels metadata.annotations");
    if (report->reported != wish->hash && plan_is_due(plan, report->retry_at))
        plan_request(plan, node->cluster, "GET",
                     resource_path(&RES_CSI_NODES, NULL, node->options.name, NULL), NULL,
                     .answered = on_read, .arg = wish);
}

static void plan_report(struct plan *plan, void *context, const char *name)
{
    struct node *node = context;
    const json_t *own = cache_get_fields(node->node_cache, name, "metadata status.volumesInUse");
    json_t *desired = json_object();

    if (!own)
        return;
    js_set(desired, "status.volumesInUse", csi_volumes_attached(node));
    plan_update(plan, node->node_cache, own, desired, .subresource = "status",
                .owned = "status.volumesInUse", .shared = true);
    if (plugin_watcher_is_settled(node))
        plan_drivers(plan, node, own);
}

void csi_report_enqueue(struct node *node)
{
    reconciler_enqueue(node->csi_report->reconciler, node->options.name);
}

bool csi_report_start(struct node *node, struct err *err UNUSED)
{
    node->csi_report = executor_alloc(node->executor, sizeof *node->csi_report);
    node->csi_report->reconciler = reconciler_new(node->executor, "kubelet", plan_report, node);
    reconciler_watch(node->csi_report->reconciler, node->node_cache, NULL);
    return true;
}
