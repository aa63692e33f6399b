#include "node/stats/kubelet_metrics.h"

#include "node/join/registration.h"
#include "node/pod/pods.h"
#include "node/stats/samples.h"

/* By their labels, since several pods may mount one claim. */
static json_t *claims_of(const json_t *inventory)
{
    json_t *claims = json_object();

    JS_EACH (pod, js_get(inventory, "pods"))
        JS_EACH (volume, js_get(pod, "volumes")) {
            json_t *disk = js_entry(inventory, "disks.folders", js_str(volume, "path"));

            if (disk && js_get(volume, "claim"))
                json_object_set(claims,
                                samples_labels("namespace", js_str(pod, "namespace"),
                                               "persistentvolumeclaim", js_str(volume, "claim"),
                                               NULL),
                                disk);
        }
    return claims;
}

static void add_claims(const json_t *claims, struct buf *out)
{
    const char *pairs = "capacity_bytes capacityBytes available_bytes availableBytes "
                        "used_bytes usedBytes inodes inodes inodes_free inodesFree "
                        "inodes_used inodesUsed";

    for (const char *name; (name = text_next(&pairs, ' '));) {
        struct family family = {out, scratch_printf("kubelet_volume_stats_%s", name)};
        const char *figure = text_next(&pairs, ' ');

        JS_EACH_KEY (labels, disk, claims)
            samples_add(&family, labels, (double)js_int(disk, figure), 0);
    }
}

void kubelet_metrics_write(const struct node *node, const json_t *inventory, struct buf *out)
{
    const char *minor = scratch_printf("%d", discovery_minor(node->cluster->discovery));

    if (registration_version(node))
        samples_add_one(out, "kubernetes_build_info",
                        samples_labels("git_version", registration_version(node), "major", "1",
                                       "minor", minor, NULL),
                        1);
    samples_add_one(out, "kubelet_node_name", samples_labels("node", node->options.name, NULL), 1);
    samples_add_one(out, "kubelet_running_pods", "", (double)js_len(inventory, "pods"));
    samples_add_one(out, "kubelet_running_containers", "container_state=\"running\"",
                    (double)json_array_size(js_select(inventory, "pods[].containers[]")));
    add_claims(claims_of(inventory), out);
}

void kubelet_metrics_write_probes(const struct node *node, struct buf *out)
{
    struct family family = {out, "prober_probe_total"};

    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *record = slot->value;

        MAP_EACH (count, &record->probe_counts) {
            SCRATCH;
            const char *rest = count->key, *container = text_next(&rest, ' ');
            const char *kind = text_next(&rest, ' '), *result = text_next(&rest, ' ');

            samples_add(&family,
                        samples_labels("container", container, "namespace",
                                       key_namespace(record->key), "pod", key_name(record->key),
                                       "pod_uid", record->uid, "probe_type", kind, "result", result,
                                       NULL),
                        (double)*(int64_t *)count->value, 0);
        }
    }
}
