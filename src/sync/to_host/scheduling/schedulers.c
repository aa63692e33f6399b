#include "sync/to_host/scheduling/schedulers.h"

#include "model/node_fields.h"
#include "model/pod.h"
#include "sync/to_host/pod/rules.h"

#include <string.h>

#define DEFAULT_SCHEDULER "default-scheduler"

bool schedulers_is_tenants(const json_t *config, const json_t *pod)
{
    const char *name = js_str(pod, "spec.schedulerName");

    if (!*name || text_eq(name, DEFAULT_SCHEDULER))
        return js_bool(config, "scheduler.enabled");
    return !pod_rule_allows(config, "isolation.pods.schedulers", name);
}

static bool waits(const json_t *config, const json_t *pod)
{
    return !js_get(pod, "spec.nodeName") && schedulers_is_tenants(config, pod);
}

bool schedulers_plan_wait(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    if (!waits(syncer->config, pod))
        return false;
    if (cache_state(syncer->host_nodes) == CACHE_UNAVAILABLE)
        plan_warn(plan, pod, "FailedScheduling",
                  "The pod waits for a scheduler in the tenant, which knows neither the host's "
                  "nodes nor their capacity, because sublet may not list them");
    return true;
}

static void index_waiting(const void *config, const json_t *pod, json_t *values)
{
    if (!waits(config, pod))
        return;
    js_add_str(values, "");
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (*pod_volume_claim(pod, volume))
            js_add_str(values, key_join(obj_namespace(pod), pod_volume_claim(pod, volume)));
}

static bool any_waits(const struct syncer *syncer, const char *value)
{
    return cache_index_count(cache_index_with(syncer->pods.tenant, index_waiting, syncer->config),
                             value);
}

bool schedulers_have_work(const struct syncer *syncer)
{
    return any_waits(syncer, "");
}

bool schedulers_need_claim(const struct syncer *syncer, const char *key)
{
    return any_waits(syncer, key);
}

static bool only_tenant_has(const struct syncer *syncer, const char *node, const char *resource)
{
    const char *fields = "metadata.annotations status.capacity";

    return strchr(resource, '/') &&
           node_owns_resource(
               cache_get_fields(cluster_cache(syncer->tenant, &RES_NODES), node, fields),
               resource) &&
           !js_entry(cache_get_fields(syncer->host_nodes, node, fields), "status.capacity",
                     resource);
}

void schedulers_translate(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *node = js_str(pod, "spec.nodeName");

    if (!*node)
        return;
    JS_EACH (amounts,
             js_select_all(pod_sized_containers(copy), "[].resources.requests [].resources.limits"))
        JS_EACH (name, js_keys(amounts))
            if (only_tenant_has(syncer, node, js_str(name, "")))
                json_object_del(amounts, js_str(name, ""));
    if (schedulers_is_tenants(syncer->config, pod))
        js_del_fields(copy, "spec.schedulerName spec.topologySpreadConstraints "
                            "spec.affinity.podAffinity spec.affinity.podAntiAffinity");
}
