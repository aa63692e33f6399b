#include "model/resources.h"

#include "base/int.h"
#include "model/condition.h"
#include "model/pod.h"

struct quantity amounts_get(const json_t *amounts, const char *name)
{
    struct quantity quantity = {0};

    return quantity_parse(js_str(json_object_get(amounts, name), ""), &quantity)
               ? quantity
               : (struct quantity){0};
}

void amounts_set(json_t *amounts, const char *name, struct quantity quantity)
{
    json_object_set(amounts, name, js_string(quantity_format(quantity)));
}

void amounts_add(json_t *sums, const json_t *amounts, int64_t times)
{
    const __int128 most = (__int128)INT64_MAX * QUANTITY_UNIT;

    JS_EACH_KEY (name, value, amounts) {
        struct quantity sum = amounts_get(sums, name), more = amounts_get(amounts, name);

        if (!sum.nanos)
            sum.style = more.style;
        sum.nanos += (more.nanos < most ? more.nanos : most) * times;
        amounts_set(sums, name, sum);
    }
}

void amounts_raise(json_t *highest, const json_t *amounts)
{
    JS_EACH_KEY (name, value, amounts)
        if (!json_object_get(highest, name) ||
            amounts_get(amounts, name).nanos > amounts_get(highest, name).nanos)
            json_object_set(highest, name, value);
}

/* During a resize the larger figure counts, unless the node has turned the new one down. */
static json_t *container_amounts(const json_t *pod, const json_t *container, const char *which)
{
    const char *name = js_str(container, "name");
    const json_t *status = js_find(js_get(pod, "status.containerStatuses"), "name", name);
    json_t *amounts = json_object();

    if (!status && js_is(container, "restartPolicy", "Always"))
        status = js_find(js_get(pod, "status.initContainerStatuses"), "name", name);

    const json_t *actual = js_get(status, "resources");
    if (!actual || !js_is(condition_find(pod, "PodResizePending"), "reason", "Infeasible"))
        amounts_raise(amounts, js_get(js_get(container, "resources"), which));
    amounts_raise(amounts, js_get(actual, which));
    if (actual && text_eq(which, "requests"))
        amounts_raise(amounts, js_get(status, "allocatedResources"));
    return amounts;
}

json_t *pod_amounts(const json_t *pod, const char *which)
{
    json_t *running = json_object(), *starting = json_object();

    JS_EACH (container, js_get(pod, "spec.initContainers")) {
        json_t *stage = js_is(container, "restartPolicy", "Always") ? running : js_copy(running);

        amounts_add(stage, container_amounts(pod, container, which), 1);
        amounts_raise(starting, stage);
    }
    JS_EACH (container, js_get(pod, "spec.containers"))
        amounts_add(running, container_amounts(pod, container, which), 1);
    amounts_raise(running, starting);
    json_object_update(running, js_get(js_get(pod, "spec.resources"), which));

    json_t *overhead = json_object();
    JS_EACH_KEY (name, value, js_get(pod, "spec.overhead"))
        if (text_eq(which, "requests") || amounts_get(running, name).nanos)
            json_object_set(overhead, name, value);
    amounts_add(running, overhead, 1);
    return running;
}

int64_t amounts_millis(const json_t *amounts, const char *name)
{
    return int_min(quantity_millis(js_str(json_object_get(amounts, name), "")), INT64_MAX / 1024);
}

int64_t amounts_units(const json_t *amounts, const char *name)
{
    __int128 units = (amounts_get(amounts, name).nanos + QUANTITY_UNIT - 1) / QUANTITY_UNIT;

    return units < INT64_MAX / 1024 ? (int64_t)units : INT64_MAX / 1024;
}

const char *pod_qos(const json_t *pod)
{
    json_t *all = js_select_all(pod, "spec.initContainers[].resources spec.containers[].resources");
    bool any = false,
         guaranteed = json_array_size(all) == json_array_size(pod_sized_containers(pod));

    if (js_len(pod, "spec.resources.requests") || js_len(pod, "spec.resources.limits")) {
        all = js_select(pod, "spec.resources");
        guaranteed = true;
    }
    JS_EACH (resources, all) {
        const char *names = "cpu memory";

        for (const char *name; (name = text_next(&names, ' '));) {
            __int128 request = amounts_get(js_get(resources, "requests"), name).nanos;
            __int128 limit = amounts_get(js_get(resources, "limits"), name).nanos;

            any |= request || limit;
            guaranteed &= limit && request == limit;
        }
    }
    if (!any)
        return "BestEffort";
    return guaranteed ? "Guaranteed" : "Burstable";
}
