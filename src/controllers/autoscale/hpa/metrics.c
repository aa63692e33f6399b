/* Fetches a metric from the tenant's resource, custom or external metrics API. */
#include "base/int.h"
#include "controllers/autoscale/hpa/hpa.h"
#include "controllers/lib/selected.h"
#include "kube/client.h"
#include "kube/quantity.h"
#include "kube/selector.h"
#include "model/condition.h"

#define MAX_USAGE_AGE (10 * SECOND)

struct fetch {
    struct hpa_round *round;
    const char *api, *path;    /* the path starts below the namespace */
    const char *older_version; /* to try after a 404 */
    struct hpa_proposal (*read)(struct plan *plan, const struct hpa_round *round,
                                struct span items);
};

static int64_t add_capped(int64_t sum, int64_t more)
{
    int64_t total;

    if (__builtin_add_overflow(sum, more, &total))
        return more > 0 ? INT64_MAX : -INT64_MAX;
    return total;
}

static const char *selector_query(const char *name, const json_t *selector)
{
    const char *text = selector_format(selector);

    return *text ? scratch_printf("%s=%s", name, text_url_escape(text)) : "";
}

static json_t *sample_new(int64_t value, int64_t time, int64_t window)
{
    return json_pack("{sI sI sI}", "value", value, "time", time, "window", window);
}

static struct hpa_proposal unavailable(const struct hpa_round *round, const char *cause)
{
    if (js_get(round->source, "metric"))
        return (struct hpa_proposal){scratch_printf("unable to get metric %s: %s",
                                                    js_str(round->source, "metric.name"), cause)};
    return (struct hpa_proposal){scratch_printf("unable to get metrics for resource %s: %s",
                                                js_str(round->source, "name"), cause)};
}

/* Of a PodMetrics; NULL unless every container that counts has the resource. */
static json_t *resource_sample(const struct hpa_round *round, const json_t *metrics)
{
    const char *only = js_str(round->source, "container");
    int64_t sum = 0, counted = 0, window = 0;

    JS_EACH (container, js_get(metrics, "containers")) {
        const json_t *value = js_entry(container, "usage", js_str(round->source, "name"));

        if (*only && !js_is(container, "name", only))
            continue;
        if (!value)
            return NULL;
        sum = add_capped(sum, quantity_millis(js_str(value, "")));
        counted++;
    }
    clock_parse_duration(js_str(metrics, "window"), &window);
    return counted ? sample_new(sum, js_time(metrics, "timestamp"), window) : NULL;
}

static void name_containers(const struct hpa_round *round, const json_t *list, json_t *range)
{
    const char *only = js_str(round->source, "container");

    js_set_str(range, "resource", js_str(round->source, "name"));
    JS_EACH (metrics, list)
        JS_EACH (container, js_get(metrics, "containers"))
            if (!*only || js_is(container, "name", only))
                js_append(range, "containers",
                          js_string(usage_container_key(
                              round->usage, key_join(obj_namespace(round->hpa), obj_name(metrics)),
                              js_str(container, "name"))));
}

static struct hpa_proposal from_pod_metrics(struct plan *plan, const struct hpa_round *round,
                                            const json_t *list)
{
    json_t *samples = json_object();

    JS_EACH (metrics, list)
        json_object_set(samples, obj_name(metrics), resource_sample(round, metrics));
    if (!json_array_size(list))
        return unavailable(round, "no metrics returned from resource metrics API");

    struct hpa_proposal proposal = hpa_propose_for_pods(round, samples, plan->now);
    if (proposal.range)
        name_containers(round, list, proposal.range);
    return proposal;
}

static struct hpa_proposal read_resource(struct plan *plan, const struct hpa_round *round,
                                         struct span items)
{
    return from_pod_metrics(plan, round, scan_tree(items, ""));
}

static struct hpa_proposal read_pods(struct plan *plan, const struct hpa_round *round,
                                     struct span items)
{
    json_t *samples = json_object();

    for (struct span item = {0}; scan_next_item(items, &item);)
        json_object_set(samples, scan_str(item, "describedObject.name"),
                        sample_new(quantity_millis(scan_str(item, "value")), 0, 0));
    if (!json_object_size(samples))
        return unavailable(round, "no metrics returned from custom metrics API");
    return hpa_propose_for_pods(round, samples, plan->now);
}

static struct hpa_proposal read_sum(struct plan *plan UNUSED, const struct hpa_round *round,
                                    struct span items)
{
    int64_t sum = 0, count = 0;

    for (struct span item = {0}; scan_next_item(items, &item); count++)
        sum = add_capped(sum, quantity_millis(scan_str(item, "value")));
    return count ? hpa_propose_for_value(round, sum) : unavailable(round, "no metrics returned");
}

/* For a tenant that serves no resource metrics: the host may still know. */
static void ask_host(struct plan *plan, struct hpa_round *round, const char *tenant_error)
{
    json_t *list = json_array();

    if (!usage_await(round->usage, MAX_USAGE_AGE, round->reconciler, obj_key(round->hpa)))
        return;
    /* After a restart the last verdict stands until there is something to replace it with. */
    if (usage_is_warming_up(round->usage) && condition_is_true(round->hpa, "ScalingActive"))
        return;
    JS_EACH (key, selected_keys(round->pods, obj_namespace(round->hpa), round->scale.selector))
        json_array_append(list, usage_of_pod(round->usage, js_str(key, "")));
    hpa_take_proposal(plan, round,
                      usage_error(round->usage) ? unavailable(round, tenant_error)
                                                : from_pod_metrics(plan, round, list));
}

static void send_fetch(struct plan *plan, struct fetch *fetch, const char *version);

static void on_answer(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct fetch *fetch = arg;
    struct hpa_round *round = fetch->round;
    const char *older = fetch->older_version;
    const char *error = scratch_printf("unable to fetch metrics from %s metrics API: %s",
                                       fetch->api, reply->message);

    fetch->older_version = NULL;
    if (kube_ok(reply))
        hpa_take_proposal(plan, round, fetch->read(plan, round, scan_get(reply->body, "items")));
    else if (reply->status == 404 && older)
        send_fetch(plan, fetch, older);
    else if (fetch->read == read_resource)
        ask_host(plan, round, error);
    else
        hpa_take_proposal(plan, round, unavailable(round, error));
}

static void send_fetch(struct plan *plan, struct fetch *fetch, const char *version)
{
    const char *prefix = fetch->read == read_resource ? "" : scratch_printf("%s.", fetch->api);

    plan_request(plan, fetch->round->tenant, "GET",
                 scratch_printf("/apis/%smetrics.k8s.io/%s/namespaces/%s/%s", prefix, version,
                                text_url_escape(obj_namespace(fetch->round->hpa)), fetch->path),
                 NULL, .answered = on_answer, .arg = fetch);
}

static void start_fetch(struct plan *plan, struct fetch settings)
{
    struct fetch *fetch = scratch_memdup(&settings, sizeof settings);
    bool is_custom = text_eq(settings.api, "custom");

    fetch->older_version = is_custom ? "v1beta1" : NULL;
    send_fetch(plan, fetch, is_custom ? "v1beta2" : "v1beta1");
}

/* The metric's name, and its selector as the query parameter `selector_name`. */
static const char *metric_path(const struct hpa_round *round, const char *selector_name)
{
    return scratch_printf("%s?%s", text_url_escape(js_str(round->source, "metric.name")),
                          selector_query(selector_name, js_get(round->source, "metric.selector")));
}

static void on_object_kind(struct plan *plan, void *arg, const struct resource *resource,
                           const char *error, bool may_pass UNUSED)
{
    struct hpa_round *round = arg;
    const char *object = "metrics"; /* a Namespace can only be the autoscaler's own */

    if (!resource) {
        hpa_take_proposal(plan, round, unavailable(round, error));
        return;
    }
    if (!text_eq(scale_kind_id(resource), "namespaces"))
        object = scratch_printf("%s/%s", text_url_escape(scale_kind_id(resource)),
                                text_url_escape(js_str(round->source, "describedObject.name")));
    start_fetch(plan, (struct fetch){round, "custom",
                                     scratch_printf("%s/%s", object,
                                                    metric_path(round, "metricLabelSelector")),
                                     .read = read_sum});
}

void hpa_measure(struct plan *plan, struct hpa_round *round)
{
    const char *pods = selector_query("labelSelector", round->scale.selector);

    if (js_is(round->metric, "type", "Object"))
        scale_find_kind(plan, round->tenant, js_get(round->source, "describedObject"),
                        on_object_kind, round);
    else if (js_is(round->metric, "type", "External"))
        start_fetch(plan, (struct fetch){round, "external", metric_path(round, "labelSelector"),
                                         .read = read_sum});
    else if (js_is(round->metric, "type", "Pods"))
        start_fetch(plan,
                    (struct fetch){round, "custom",
                                   scratch_printf("pods/*/%s&%s",
                                                  metric_path(round, "metricLabelSelector"), pods),
                                   .read = read_pods});
    else
        start_fetch(plan, (struct fetch){round, "resource", scratch_printf("pods?%s", pods),
                                         .read = read_resource});
}
