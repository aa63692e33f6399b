#include "support/load.h"

#include "base/buf.h"
#include "contract/names.h"

#include <inttypes.h>

#define TENANT_NAME "blue"

struct load load;
static uint64_t dice;
static int pods_made;
static double cpu_seconds;
static int64_t counted_at;

static int64_t reading(int64_t amount, size_t pods)
{
    int64_t percent = 100 - load.noise + seeded_below(&dice, 2 * load.noise + 1);

    return amount * percent / 100 / (load.is_shared ? (int64_t)pods : 1);
}

static const char *host_name(const json_t *pod)
{
    return names_host(TENANT_NAME, "ns", obj_name(pod));
}

static json_t *pod_metrics(enum side side)
{
    json_t *list = J("{'items':[]}"), *pods = world_list(TENANT, &RES_PODS);

    JS_EACH (pod, pods)
        if ((int)pod_index >= load.unmeasured)
            js_append(list, "items",
                      J("{'metadata':{'name':'%s'},'timestamp':'%s','window':'15s','containers':[{"
                        "'name':'app','usage':{'cpu':'%" PRId64 "m','memory':'%" PRId64 "'}}]}",
                        side == HOST ? host_name(pod) : obj_name(pod), clock_format(clock_now()),
                        reading(load.millicores, json_array_size(pods)),
                        reading(load.bytes, json_array_size(pods))));
    return list;
}

static const char *kubelet_metrics(void)
{
    const json_t *pods = world_list(TENANT, &RES_PODS);
    AUTO_BUF struct buf text = {0};

    cpu_seconds +=
        (double)(reading(load.millicores, json_array_size(pods)) * (clock_now() - counted_at)) /
        1e6;
    counted_at = clock_now();
    buf_add_str(&text, "# TYPE container_cpu_usage_seconds_total counter\n"
                       "container_cpu_usage_seconds_total{ NaN\n");
    JS_EACH (pod, pods) {
        /* A namesake in another namespace comes last, and must not count. */
        for (int other = 0; other < 2; other++) {
            const char *labels =
                scratch_printf("{container=\"app\",namespace=\"%s\",pod=\"%s\"}",
                               other ? "other" : WORLD_HOST_NAMESPACE, host_name(pod));

            buf_printf(&text, "container_cpu_usage_seconds_total%s %.9g %" PRId64 "\n", labels,
                       cpu_seconds, counted_at);
            buf_printf(&text, "container_memory_working_set_bytes%s %e %" PRId64 "\n", labels,
                       other ? 1e12 : (double)load.bytes, counted_at);
        }
    }
    return buf_scratch(&text);
}

static void answer(struct world_request *request)
{
    const char *path = request->path ? request->path : "";

    if (text_starts(path, "/apis/metrics.k8s.io/")) {
        bool served = load.sources & (request->side == HOST ? LOAD_HOST_API : LOAD_TENANT_API);

        request->status = served ? 200 : 404;
        request->reply = pod_metrics(request->side);
        request->message = "no such API";
    } else if (text_eq(path, "/kubelet/metrics/resource")) {
        request->status = load.sources & LOAD_KUBELET ? 200 : 403;
        request->text = kubelet_metrics();
    } else if (load.hook) {
        load.hook(request);
    }
}

static void add_pod(void)
{
    json_t *pod = J("{'metadata':{'namespace':'ns','name':'web-%03d','labels':{'app':'web'},"
                    "'ownerReferences':[{'controller':true}]},"
                    "'spec':{'containers':[{'name':'app','resources':%s}]},"
                    "'status':{'phase':'Running','startTime':'%s','conditions':[{'type':'Ready',"
                    "'status':'True','lastTransitionTime':'%s'}]}}",
                    pods_made++, load.resources, clock_format(clock_now() - MINUTE),
                    clock_format(clock_now() - MINUTE));

    world_put(TENANT, &RES_PODS, load.admit ? load.admit(pod) : pod);
}

int load_replicas(void)
{
    return (int)js_int(world_get(TENANT, &RES_DEPLOYMENTS, "ns/web"), "spec.replicas");
}

static void match_pods(void)
{
    SCRATCH;
    const json_t *pods = world_list(TENANT, &RES_PODS);
    int count = (int)json_array_size(pods), wanted = load_replicas();

    for (; count < wanted; count++)
        add_pod();
    while (count > wanted)
        world_delete(TENANT, &RES_PODS, obj_key(json_array_get(pods, --count)), 0);
    world_patch(TENANT, &RES_DEPLOYMENTS, "ns/web", J("{'status':{'replicas':%d}}", wanted));
}

void load_run_for(int64_t duration)
{
    int64_t step = duration > HOUR ? 10 * MINUTE : 5 * SECOND;

    for (int64_t left = duration; left > 0; left -= step) {
        world_run_for(left < step ? left : step);
        match_pods();
    }
}

struct controllers load_controllers(void)
{
    return (struct controllers){world.executor, world.tenant, world.host,
                                .tenant_name = TENANT_NAME};
}

void load_begin(uint64_t seed, void (*start)(void), int replicas, const char *resources)
{
    load = (struct load){LOAD_TENANT_API | LOAD_HOST_API, .resources = resources};
    dice = seed;
    pods_made = 0;
    world_begin(seed, start);
    world.hook = answer;
    cpu_seconds = 1;
    counted_at = clock_now();
    world_put(HOST, &RES_PODS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'any'},"
                "'spec':{'nodeName':'n'},'status':{'phase':'Running'}}"));
    world_put(TENANT, &RES_DEPLOYMENTS,
              J("{'metadata':{'namespace':'ns','name':'web'},"
                "'spec':{'replicas':%d,'selector':{'matchLabels':{'app':'web'}}}}",
                replicas));
    match_pods();
}
