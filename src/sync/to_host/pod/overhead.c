#include "sync/to_host/pod/overhead.h"

#include "contract/pod_contract.h"
#include "model/resources.h"
#include "sync/to_host/pod/helper.h"

static json_t *excess_of(const json_t *pod, const json_t *on_host)
{
    const json_t *overhead = js_get(pod, "spec.overhead");
    json_t *excess = json_object();

    JS_EACH_KEY (name, value, overhead) {
        struct quantity more = amounts_get(overhead, name);

        more.nanos -= amounts_get(on_host, name).nanos;
        if (more.nanos > 0)
            amounts_set(excess, name, more);
    }
    return excess;
}

/* All is spelled out, so that no LimitRange adds to it. A Guaranteed pod stays so. */
static json_t *resources_for(const json_t *pod, const json_t *excess)
{
    json_t *limits = helper_least_limits();
    json_t *requests = js_union(json_pack("{ss ss}", "cpu", "0", "memory", "0"), excess);

    amounts_raise(limits, excess);
    return json_pack("{so so}", "limits", limits, "requests",
                     text_eq(pod_qos(pod), "Guaranteed") ? js_copy(limits) : requests);
}

void overhead_reserve(struct plan *plan, const struct syncer *syncer, json_t *copy,
                      const json_t *pod, const json_t *on_host)
{
    const json_t *excess = excess_of(pod, on_host);

    if (!json_object_size(excess))
        return;

    /* A shell waits on an input that stays open. */
    json_t *sidecar =
        helper_new(syncer, copy, HELPER_FOR_OVERHEAD, json_pack("[ss]", POD_PROGRAM, "hold"),
                   json_pack("[sss]", "sh", "-c", "trap 'exit 0' TERM; read -r line"));
    if (!sidecar || js_len(pod, "spec.resources")) {
        plan_warn(plan, pod, "FieldIgnored",
                  "The host reserves only its own RuntimeClass's part of spec.overhead, because %s",
                  sidecar ? "the pod has spec.resources" : "there is no helper image for this pod");
        return;
    }
    js_set(sidecar, "stdin", json_true());
    js_set_str(sidecar, "restartPolicy", "Always");
    js_set(sidecar, "resources", resources_for(pod, excess));

    /* First, so that it also adds to the init containers. */
    json_t *init_containers = json_pack("[o]", sidecar);
    json_array_extend(init_containers, js_get(copy, "spec.initContainers"));
    js_set(copy, "spec.initContainers", init_containers);
}
