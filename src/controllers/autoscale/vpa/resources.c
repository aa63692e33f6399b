/* Applies a recommendation to a pod, at admission or in place. */
#include "base/buf.h"
#include "base/int.h"
#include "controllers/autoscale/vpa/internal.h"
#include "kube/quantity.h"
#include "kube/selector.h"

/* Far above any machine, and low enough that a thousand times as much fits. */
#define LARGEST_AMOUNT (INT64_C(1) << 50)

const char *const vpa_resource_names[VPA_RESOURCES] = {"cpu", "memory"};

int64_t vpa_amount(const json_t *amounts, enum vpa_resource resource)
{
    const json_t *value = js_get(amounts, vpa_resource_names[resource]);
    int64_t millis = quantity_millis(json_is_number(value) ? js_dump(value) : js_str(value, ""));

    return int_min(int_max(resource == VPA_CPU ? millis : millis / 1000, 0), LARGEST_AMOUNT);
}

void vpa_set_amount(json_t *holder, const char *field, enum vpa_resource resource, int64_t amount)
{
    js_set_str(js_ensure(holder, field), vpa_resource_names[resource],
               resource == VPA_CPU ? quantity_from_millis(amount, QUANTITY_DECIMAL)
                                   : quantity_from_millis(amount * 1000, QUANTITY_BINARY));
}

const json_t *vpa_policy(const json_t *autoscaler, const char *container)
{
    const json_t *policies = js_get(autoscaler, "spec.resourcePolicy.containerPolicies");
    const json_t *own = js_find(policies, "containerName", container);

    return own ? own : js_find(policies, "containerName", "*");
}

bool vpa_controls(const json_t *policy, enum vpa_resource resource)
{
    const json_t *listed = js_get(policy, "controlledResources");

    return !js_is(policy, "mode", "Off") &&
           (!listed || js_find(listed, "", vpa_resource_names[resource]));
}

static int64_t at_most(int64_t amount, int64_t most_or_zero)
{
    return most_or_zero ? int_min(amount, most_or_zero) : amount;
}

int64_t vpa_allowed(const json_t *policy, enum vpa_resource resource, int64_t amount)
{
    return at_most(int_max(amount, vpa_amount(js_get(policy, "minAllowed"), resource)),
                   vpa_amount(js_get(policy, "maxAllowed"), resource));
}

const json_t *vpa_recommendation(const json_t *autoscaler, const char *container)
{
    return js_find(js_get(autoscaler, "status.recommendation.containerRecommendations"),
                   "containerName", container);
}

static int64_t in_proportion(int64_t amount, int64_t numerator, int64_t denominator)
{
    __int128 scaled = (__int128)amount * numerator / denominator;

    return scaled > LARGEST_AMOUNT ? LARGEST_AMOUNT : (int64_t)scaled;
}

struct sizing {
    int64_t request, limit; /* 0: none */
};

/* A limit keeps its ratio to the request, and both stay where the namespace's `ranges` admit them.
 */
static struct sizing size_for(struct sizing old, int64_t target, bool moves_limit,
                              const json_t *ranges, enum vpa_resource resource)
{
    int64_t base = old.request ? old.request : old.limit;

    JS_EACH (range, ranges) {
        int64_t most = vpa_amount(js_get(range, "max"), resource);

        if (js_is(range, "type", "Container"))
            target =
                at_most(int_max(target, vpa_amount(js_get(range, "min"), resource)),
                        old.limit && moves_limit ? in_proportion(most, base, old.limit) : most);
    }
    if (old.limit && moves_limit)
        return (struct sizing){target, in_proportion(target, old.limit, base)};
    return (struct sizing){at_most(target, old.limit), old.limit};
}

static void apply_to_container(const json_t *autoscaler, const json_t *ranges, json_t *container,
                               struct buf *changes)
{
    const json_t *policy = vpa_policy(autoscaler, js_str(container, "name"));
    const json_t *targets =
        js_get(vpa_recommendation(autoscaler, js_str(container, "name")), "target");

    for (enum vpa_resource resource = VPA_CPU; resource < VPA_RESOURCES; resource++) {
        if (!vpa_amount(targets, resource) || !vpa_controls(policy, resource))
            continue;

        struct sizing old = {vpa_amount(js_get(container, "resources.requests"), resource),
                             vpa_amount(js_get(container, "resources.limits"), resource)};
        struct sizing new =
            size_for(old, vpa_allowed(policy, resource, vpa_amount(targets, resource)),
                     !js_is(policy, "controlledValues", "RequestsOnly"), ranges, resource);
        if (new.request != old.request) {
            vpa_set_amount(container, "resources.requests", resource, new.request);
            buf_printf(changes, ", %s request", vpa_resource_names[resource]);
        }
        if (new.limit != old.limit) {
            vpa_set_amount(container, "resources.limits", resource, new.limit);
            buf_printf(changes, ", %s limit", vpa_resource_names[resource]);
        }
    }
}

const char *vpa_apply(const struct vpa *self, const json_t *autoscaler, json_t *pod)
{
    const json_t *ranges =
        js_select(cache_list(self->limit_ranges, obj_namespace(autoscaler)), "[].spec.limits[]");
    AUTO_BUF struct buf all = {0};

    /* Containers' figures could contradict those of the whole pod. */
    if (js_len(pod, "spec.resources"))
        return NULL;
    JS_EACH (container, js_get(pod, "spec.containers")) {
        AUTO_BUF struct buf changes = {0};

        apply_to_container(autoscaler, ranges, container, &changes);
        if (changes.len)
            buf_printf(&all, "%scontainer %zu:%s", all.len ? "; " : "", container_index,
                       buf_str(&changes) + 1);
    }
    return all.len ? buf_scratch(&all) : NULL;
}

const json_t *vpa_in_charge(const struct vpa *self, const char *namespace, const json_t *pod)
{
    const json_t *oldest = NULL;

    if (!*namespace || !obj_controller(pod))
        return NULL;
    JS_EACH (key, cache_keys(self->autoscalers, namespace)) {
        const struct vpa_memory *memory = map_get(self->memories, js_str(key, ""));

        if (!memory || !memory->selector ||
            !selector_matches(selector_parse(memory->selector), js_get(pod, "metadata.labels")))
            continue;

        const json_t *autoscaler = cache_get(self->autoscalers, js_str(key, ""));
        if (!js_is(autoscaler, "spec.updatePolicy.updateMode", "Off") &&
            (!oldest || obj_created(autoscaler) < obj_created(oldest)))
            oldest = autoscaler;
    }
    return oldest;
}

void vpa_admit(void *arg, struct admission_call *call, const json_t *request)
{
    json_t *pod = js_copy(js_get(request, "object"));
    const json_t *autoscaler = vpa_in_charge(arg, js_str(request, "namespace"), pod);
    const char *changes = autoscaler ? vpa_apply(arg, autoscaler, pod) : NULL;

    if (!changes)
        return;
    obj_set_annotation(
        pod, "vpaUpdates",
        scratch_printf("Pod resources updated by %s: %s", obj_name(autoscaler), changes));
    admission_mutate(call, pod);
}
