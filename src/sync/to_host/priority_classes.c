/* Shows in the tenant the host's PriorityClasses that `pods.priorityClasses` grants. */
#include "sync/kinds.h"

#define GRANTED "pods.priorityClasses"
#define FIELDS "value preemptionPolicy description"

/* A class's value cannot change, so one that the tenant has, whoever made it, is left alone. */
static void plan_class(struct plan *plan, void *context, const char *name)
{
    const struct syncer *syncer = context;
    struct cache *shown = cluster_cache(syncer->tenant, &RES_PRIORITY_CLASSES);
    const char *host_name = js_str(json_object_get(js_get(syncer->config, GRANTED), name), "");
    const json_t *host_class =
        cache_get(cluster_cache(syncer->host, &RES_PRIORITY_CLASSES), host_name);
    json_t *wanted = obj_new(&RES_PRIORITY_CLASSES, NULL, name);

    js_copy_fields(wanted, host_class, FIELDS);
    if (host_class && !cache_has(shown, name))
        plan_create(plan, shown, wanted);
}

static void on_any(struct reconciler *reconciler, void *context, struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler,
                           js_keys(js_get(((struct syncer *)context)->config, GRANTED)));
}

void priority_classes_start(struct syncer *syncer)
{
    if (!js_len(syncer->config, GRANTED))
        return;

    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/priority-classes", plan_class, syncer);
    reconciler_watch(reconciler, cluster_cache(syncer->tenant, &RES_PRIORITY_CLASSES), on_any);
    reconciler_watch(reconciler, cluster_cache(syncer->host, &RES_PRIORITY_CLASSES), on_any);
}
