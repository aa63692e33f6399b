/* All that is not ready in a tenant. Each list drops the healthy objects, which then cost no
 * further request. */
#include "inspect/why/inquiry.h"
#include "model/condition.h"
#include "model/pod.h"

#include <string.h>

#define WORKLOADS "CronJob Deployment ReplicaSet ReplicationController StatefulSet DaemonSet Job"

enum {
    MAX_SHOWN = 20
};

static bool may_be_unready(const json_t *object, const void *kind)
{
    const json_t *owner = obj_controller(object);

    /* It shows under its owner. */
    if (text_among(js_str(owner, "kind"), WORKLOADS) && !strchr(js_str(owner, "apiVersion"), '.'))
        return false;
    if (obj_deleting(object))
        return true;
    if (text_eq(kind, "Pod"))
        return !pod_is_ready(object) && !js_is(object, "status.phase", "Succeeded");
    if (text_among(kind, "Job CronJob"))
        return !js_bool(object, "spec.suspend") && !condition_is_true(object, "Complete");
    if (text_eq(kind, "Service"))
        return js_is(object, "spec.type", "LoadBalancer") &&
               !js_len(object, "status.loadBalancer.ingress");
    return !text_eq(kind, "Namespace") && !inquiry_has_its_replicas(object);
}

json_t *why_overview(const struct why_source *source, const char *namespace)
{
    const struct resource *const kinds[] = {&RES_DEPLOYMENTS,
                                            &RES_STATEFUL_SETS,
                                            &RES_DAEMON_SETS,
                                            &RES_REPLICA_SETS,
                                            &RES_REPLICATION_CONTROLLERS,
                                            &RES_CRON_JOBS,
                                            &RES_JOBS,
                                            &RES_PODS,
                                            &RES_SERVICES,
                                            &RES_NAMESPACES};
    json_t *found = json_array();
    bool has_more = false;

    for (size_t i = 0; i < COUNT(kinds) && !has_more; i++) {
        struct why_query query = {kinds[i], .keep = may_be_unready, .arg = kinds[i]->kind};

        *(kinds[i]->namespaced ? &query.namespace : &query.name) = namespace;
        JS_EACH (object, source->list(source->arg, &query)) {
            json_t *diagnosis = has_more ? NULL : why_diagnose(source, object);

            if (!diagnosis || js_bool(diagnosis, "ready"))
                continue;
            has_more = json_array_size(found) == MAX_SHOWN;
            if (!has_more)
                json_array_append(found, diagnosis);
        }
    }
    return json_pack("{ss ss sb so sb}", "tenant", source->tenant, "namespace",
                     namespace ? namespace : "", "ready", !json_array_size(found), "objects", found,
                     "hasMore", has_more);
}
