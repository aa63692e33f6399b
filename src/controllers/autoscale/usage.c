#include "controllers/autoscale/usage.h"

#include "base/log.h"
#include "contract/names.h"
#include "kube/client.h"
#include "kube/quantity.h"
#include "kube/streams/kubelet_get.h"
#include "model/host_nodes.h"
#include "net/loop.h"

#include <inttypes.h>
#include <string.h>

#define TIMEOUT (10 * SECOND)
#define KEPT_FOR (15 * MINUTE)
/* A kubelet renews its figures at least twice in this time. */
#define WARM_UP MINUTE
#define LARGEST_VALUE 1e15

enum {
    LANES = 4 /* kubelets read at once */
};

/* They have the same fields, and a host may offer either. */
static const struct resource pod_metrics[] = {
    {"metrics.k8s.io/v1beta1", "PodMetrics", "pods", true},
    {"metrics.k8s.io/v1", "PodMetrics", "pods", true}};

struct sample {
    uint64_t reading;          /* the last that had it */
    int64_t millicores, bytes; /* -1 while unknown */
    int64_t time, window;
    double cpu_seconds; /* a kubelet's counter at `time` */
};

struct lane {
    struct usage *usage;
    struct kube_call *call;
    struct kubelet_get *get;
};

struct usage {
    const char *tenant_name;
    struct cluster *host;
    struct cache *pods, *host_pods;
    struct cache *host_nodes; /* NULL with private nodes */
    const json_t *kubelet_tls;
    struct map samples; /* "HOST NAMESPACE/HOST POD/CONTAINER" -> struct sample */
    struct map waiting; /* "NAME KEY" -> struct reconciler */
    struct map unread_nodes;
    struct lane lanes[LANES];
    size_t asked; /* of pod_metrics */
    uint64_t reading;
    int64_t read_at; /* monotonic; 0 if there is no reading */
    int64_t first_read_at;
    bool failed, any_kubelet_answered;
    struct timer expiry;
};

static bool is_reading(const struct usage *usage)
{
    for (size_t i = 0; i < LANES; i++)
        if (usage->lanes[i].call || usage->lanes[i].get)
            return true;
    return false;
}

static void forget(void *arg)
{
    struct usage *usage = arg;

    map_clear(&usage->samples, free);
    usage->read_at = 0;
}

static void end_reading(struct usage *usage, bool failed)
{
    MAP_EACH (slot, &usage->samples)
        if (((struct sample *)slot->value)->reading != usage->reading)
            free(map_remove(&usage->samples, slot->key));
    usage->failed = failed;
    if (!usage->read_at)
        usage->first_read_at = clock_monotonic();
    usage->read_at = clock_monotonic();
    timer_start(&usage->expiry, KEPT_FOR);
    MAP_EACH (slot, &usage->waiting)
        reconciler_enqueue(slot->value, strchr(slot->key, ' ') + 1);
    map_clear(&usage->waiting, NULL);
}

static struct sample *sample_for(struct usage *usage, const char *pod, const char *container)
{
    struct map_entry *slot = map_entry(&usage->samples, key_join(pod, container));
    struct sample *sample = slot->value;

    if (!sample) {
        slot->value = sample = NEW(struct sample);
        sample->millicores = sample->bytes = -1;
    }
    sample->reading = usage->reading;
    return sample;
}

/* Names hold nothing that the text format would escape. */
static const char *label_in(const char *line, const char *name)
{
    const char *start = strstr(line, scratch_printf("%s=\"", name));

    start = start ? start + strlen(name) + 2 : "";
    return scratch_strndup(start, strcspn(start, "\""));
}

static void take_cpu(struct sample *sample, double seconds, int64_t time)
{
    /* A kubelet renews its figures more rarely than it may be asked. */
    if (time <= sample->time)
        return;

    double millicores = (seconds - sample->cpu_seconds) * 1e6 / (double)(time - sample->time);
    bool follows = sample->cpu_seconds > 0 && millicores >= 0 && millicores < LARGEST_VALUE;

    sample->millicores = follows ? (int64_t)(millicores + 0.999) : -1;
    sample->window = follows ? time - sample->time : 0;
    sample->cpu_seconds = seconds;
    sample->time = time;
}

/* NAME{LABELS} VALUE MILLISECONDS */
static void take_line(struct usage *usage, const char *line)
{
    bool is_cpu = text_starts(line, "container_cpu_usage_seconds_total{");
    const char *numbers = strrchr(line, '}');
    int64_t time;
    char *end;

    if ((!is_cpu && !text_starts(line, "container_memory_working_set_bytes{")) || !numbers ||
        (usage->host->namespace && !text_eq(label_in(line, "namespace"), usage->host->namespace)))
        return;

    double value = strtod(numbers + 1, &end);
    if (*end != ' ' || !text_to_int(end + 1, &time) || !(value >= 0 && value < LARGEST_VALUE))
        return;

    struct sample *sample =
        sample_for(usage, key_join(label_in(line, "namespace"), label_in(line, "pod")),
                   label_in(line, "container"));
    if (is_cpu)
        take_cpu(sample, value, time);
    else
        sample->bytes = (int64_t)value;
}

static void ask(struct lane *lane, const char *path,
                void (*on_done)(void *, const struct kube_reply *))
{
    lane->call = kube_send(lane->usage->host->client,
                           &(struct kube_request){.path = path,
                                                  .accept = "application/json, */*",
                                                  .timeout = TIMEOUT,
                                                  .on_done = on_done,
                                                  .arg = lane});
}

static void on_kubelet(void *arg, const struct kube_reply *reply);

static void ask_next_kubelet(struct lane *lane)
{
    struct usage *usage = lane->usage;
    struct map *nodes = &usage->unread_nodes;
    const struct map_entry *node = map_after(nodes, NULL);

    if (!node)
        return;
    if (usage->host_nodes)
        lane->get = kubelet_get_start(
            usage->host->client,
            &(struct kubelet_request){cache_get(usage->host_nodes, node->key), "/metrics/resource",
                                      usage->kubelet_tls, .on_done = on_kubelet, .arg = lane});
    else
        ask(lane,
            scratch_printf("%s/metrics/resource",
                           resource_path(&RES_NODES, NULL, node->key, "proxy")),
            on_kubelet);
    map_remove(nodes, scratch_strdup(node->key));
}

static void on_kubelet(void *arg, const struct kube_reply *reply)
{
    struct lane *lane = arg;
    struct usage *usage = lane->usage;

    lane->call = NULL;
    lane->get = NULL;
    usage->any_kubelet_answered |= kube_ok(reply);
    for (const char *rest = kube_ok(reply) ? reply->body.start : ""; *rest;) {
        SCRATCH;
        const char *line = text_next(&rest, '\n');

        if (!line)
            break;
        take_line(usage, line);
    }
    if (!kube_ok(reply))
        log_debug("cannot read a kubelet's metrics: %s", reply->message);
    if (reply->status == 403)
        map_clear(&usage->unread_nodes, NULL);
    ask_next_kubelet(lane);
    if (!is_reading(usage))
        end_reading(usage, !usage->any_kubelet_answered);
}

/* Nodes are taken from the host's running pods, never from what a tenant wrote. */
static void ask_kubelets(struct usage *usage)
{
    JS_EACH (key, cache_keys(usage->host_pods, NULL)) {
        SCRATCH;
        struct span pod = cache_peek(usage->host_pods, js_str(key, ""));

        if (text_eq(scan_str(pod, "status.phase"), "Running") && *scan_str(pod, "spec.nodeName"))
            map_entry(&usage->unread_nodes, scan_str(pod, "spec.nodeName"));
    }
    usage->any_kubelet_answered = false;
    for (size_t i = 0; i < LANES; i++)
        ask_next_kubelet(&usage->lanes[i]);
    if (!is_reading(usage))
        end_reading(usage, true);
}

static void take_pod_metrics(struct usage *usage, struct span metrics)
{
    SCRATCH;
    struct span containers = scan_get(metrics, "containers");
    const char *key = key_join(usage->host->namespace ? usage->host->namespace
                                                      : scan_str(metrics, "metadata.namespace"),
                               scan_str(metrics, "metadata.name"));

    for (struct span container = {0}; scan_next_item(containers, &container);) {
        const char *cpu = scan_str(container, "usage.cpu");
        const char *memory = scan_str(container, "usage.memory");
        struct sample *sample = sample_for(usage, key, scan_str(container, "name"));

        *sample = (struct sample){usage->reading, *cpu ? quantity_millis(cpu) : -1,
                                  *memory ? quantity_millis(memory) / 1000 : -1,
                                  clock_parse(scan_str(metrics, "timestamp"))};
        clock_parse_duration(scan_str(metrics, "window"), &sample->window);
    }
}

static void on_metrics(void *arg, const struct kube_reply *reply);

static void ask_metrics_api(struct usage *usage, size_t version)
{
    usage->asked = version;
    ask(usage->lanes, resource_path(&pod_metrics[version], usage->host->namespace, NULL, NULL),
        on_metrics);
}

static void on_metrics(void *arg, const struct kube_reply *reply)
{
    struct lane *lane = arg;
    struct span items = scan_get(reply->body, "items");

    lane->call = NULL;
    if (reply->status == 404 && lane->usage->asked + 1 < COUNT(pod_metrics)) {
        ask_metrics_api(lane->usage, lane->usage->asked + 1);
        return;
    }
    if (!kube_ok(reply)) {
        ask_kubelets(lane->usage);
        return;
    }
    for (struct span item = {0}; scan_next_item(items, &item);)
        take_pod_metrics(lane->usage, item);
    end_reading(lane->usage, false);
}

bool usage_await(struct usage *usage, int64_t max_age, struct reconciler *reconciler,
                 const char *key)
{
    if (usage->read_at && clock_monotonic() - usage->read_at < max_age)
        return true;
    map_put(&usage->waiting, scratch_printf("%s %s", reconciler_name(reconciler), key), reconciler);
    if (!is_reading(usage)) {
        usage->reading++;
        ask_metrics_api(usage, 0);
    }
    return false;
}

bool usage_is_warming_up(const struct usage *usage)
{
    if (usage->read_at - usage->first_read_at < WARM_UP)
        MAP_EACH (slot, &usage->samples)
            if (((const struct sample *)slot->value)->millicores < 0)
                return true;
    return false;
}

const char *usage_error(const struct usage *usage)
{
    return usage->failed ? "the host offers neither a metrics API nor its kubelets' metrics" : NULL;
}

static void add_containers(const struct usage *usage, json_t *metrics, const char *host_key,
                           struct span containers)
{
    for (struct span container = {0}; scan_next_item(containers, &container);) {
        const char *name = scan_str(container, "name");
        const struct sample *sample = map_get(&usage->samples, key_join(host_key, name));

        if (!sample)
            continue;

        json_t *entry = json_pack("{so}", "name", js_string(name));
        if (sample->millicores >= 0)
            js_set(entry, "usage.cpu", json_sprintf("%" PRId64 "m", sample->millicores));
        if (sample->bytes >= 0)
            js_set(entry, "usage.memory", json_sprintf("%" PRId64, sample->bytes));
        js_append(metrics, "containers", entry);
        js_set_str(metrics, "timestamp", clock_format(sample->time));
        js_set(metrics, "window", json_sprintf("%" PRId64 "ms", sample->window));
    }
}

static const char *host_key_of(const struct usage *usage, const char *key)
{
    return usage->pods == usage->host_pods
               ? key
               : key_join(usage->host->namespace,
                          names_host(usage->tenant_name, key_namespace(key), key_name(key)));
}

const char *usage_container_key(const struct usage *usage, const char *key, const char *container)
{
    return key_join(host_key_of(usage, key), container);
}

int64_t usage_of_container(const struct usage *usage, const char *container_key,
                           const char *resource)
{
    const struct sample *sample = map_get(&usage->samples, container_key);

    if (sample && text_eq(resource, "cpu"))
        return sample->millicores;
    return sample && text_eq(resource, "memory") && sample->bytes >= 0 ? sample->bytes * 1000 : -1;
}

json_t *usage_of_pod(const struct usage *usage, const char *key)
{
    const char *host_key = host_key_of(usage, key);
    json_t *metrics = obj_new(pod_metrics, key_namespace(key), key_name(key));
    struct span spec = scan_get(cache_peek(usage->pods, key), "spec");

    add_containers(usage, metrics, host_key, scan_get(spec, "initContainers"));
    add_containers(usage, metrics, host_key, scan_get(spec, "containers"));
    return js_get(metrics, "containers") ? metrics : NULL;
}

static void stop(void *arg)
{
    struct usage *usage = arg;

    for (size_t i = 0; i < LANES; i++) {
        if (usage->lanes[i].call)
            kube_cancel(usage->lanes[i].call);
        kubelet_get_cancel(usage->lanes[i].get);
    }
    timer_stop(&usage->expiry);
    map_clear(&usage->waiting, NULL);
    map_clear(&usage->unread_nodes, NULL);
    forget(usage);
}

struct usage *usage_start(const struct controllers *controllers)
{
    struct usage *usage = executor_alloc(controllers->executor, sizeof *usage);

    *usage = (struct usage){
        .tenant_name = controllers->tenant_name,
        .host = controllers->host,
        .pods = controllers->tenant ? cluster_cache(controllers->tenant, &RES_PODS) : NULL,
        .host_pods = cluster_cache(controllers->host, &RES_PODS),
        .kubelet_tls = js_get(controllers->config, "nodes.kubeletTLS"),
        .expiry = {forget, usage},
    };
    if (controllers->host != controllers->tenant)
        usage->host_nodes = host_nodes_cache(controllers->host);
    for (size_t i = 0; i < LANES; i++)
        usage->lanes[i].usage = usage;
    executor_on_free(controllers->executor, stop, usage);
    return usage;
}
