/* Starts the node's parts under test, and stands in for the others through the linker's --wrap. */
#include "node/container/setup.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/events.h"
#include "node/pod/reconcilers.h"
#include "support/sim_internal.h"
#include "support/sim_runtime.h"

#define STAND_IN(type, name, ...)                                                                  \
    type simulated_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                   \
    type simulated_##name(__VA_ARGS__)
#define YIELDS(type, name, value)                                                                  \
    STAND_IN(type, name, void)                                                                     \
    {                                                                                              \
        return value;                                                                              \
    }

YIELDS(void, volumes_prepare, )
YIELDS(void, volumes_release, )
YIELDS(bool, volumes_are_ready, true)
YIELDS(bool, volumes_are_released, true)
YIELDS(const char *, volumes_rejection, NULL)
YIELDS(const char *, eviction_message, NULL)
YIELDS(bool, eviction_pressure, false)
YIELDS(json_t *, machine_capacity, J("{'cpu': '4', 'memory': '8Gi', 'pods': '110'}"))
YIELDS(json_t *, machine_allocatable, simulated_machine_capacity())
YIELDS(json_t *, machine_addresses, J("['192.0.2.1']"))
YIELDS(json_t *, pod_network_dns, json_object())
YIELDS(const char *, setup_termination_log, "")
YIELDS(bool, cgroups_balance, true)

STAND_IN(bool, cgroups_remove_pod, struct node *node UNUSED, const char *uid UNUSED,
         struct err *err)
{
    return !sim.cgroup_fault || err_set(err, sim.cgroup_fault, "not removed");
}

STAND_IN(bool, cgroups_set_pod, struct node *node UNUSED, const json_t *pod UNUSED,
         const json_t *sizes, struct err *err)
{
    sim.cgroup_shares = js_int(sizes, "cpu_shares");
    return !sim.cgroup_fault || err_set(err, sim.cgroup_fault, "not set");
}

STAND_IN(enum setup_state, setup_container, struct node *node UNUSED, const json_t *pod UNUSED,
         const json_t *container, const json_t *ips UNUSED, int64_t count UNUSED,
         struct container_setup *setup, struct err *err UNUSED)
{
    setup->args = js_get(container, "args");
    return SETUP_READY;
}

static void stop(void *arg)
{
    struct node *node = arg;

    pod_reconcilers_stop(node);
    runtime_stop(node);
    sim_runtime_hang_up();
    cri_free(node->cri);
}

static void start(void)
{
    SCRATCH;
    struct node *node = &sim.node;
    struct err err;

    *node = (struct node){
        .options = {.name = SIM_NODE,
                    .data_dir = ".",
                    .log_dir = "logs/pods",
                    .static_pods = "manifests",
                    .cluster_domain = "cluster.local",
                    .cgroup_mount = ".",
                    .cgroup_root = "/",
                    .cri = "sim"},
        .cri = cri_new("sim", &err),
        .cluster = world.tenant,
        .executor = world.executor,
        .pod_cache = cluster_cache(world.tenant, &RES_PODS),
        .node_cache = cluster_cache(world.tenant, &RES_NODES),
    };
    assert_true(node_events_start(node, &err) && runtime_start(node, &err) &&
                pod_reconcilers_start(node, &err));
    executor_on_free(world.executor, stop, node);
}

void sim_begin(uint64_t seed)
{
    sim_runtime_reset(seed);
    world_begin(seed, start);
    world_put(TENANT, &RES_NODES, J("{'metadata': {'name': '" SIM_NODE "'}}"));
}
