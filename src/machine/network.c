#include "machine/network.h"

#include "base/log.h"
#include "contract/joining.h"
#include "kube/client.h"
#include "kube/cluster.h"
#include "kubebin/kubebin.h"
#include "machine/policy/enforcer.h"
#include "machine/routes.h"
#include "net/loop.h"
#include "proc/process.h"
#include "proc/supervisor.h"

#include <string.h>

#define KUBECONFIG_POLL (SECOND / 4)
/* A link that goes down takes its routes along, and a firewall's reload the rules. */
#define REPAIR_INTERVAL MINUTE

/* While it is under way, it belongs to another thread. */
struct round {
    struct arena arena;
    const json_t *wanted;
    const char *version;
    bool admits_pods; /* not before their policies hold */
    struct err err;
    bool ok;
};

struct machine_network {
    struct machine_network_options options;
    struct kube_client *client;
    struct cluster *cluster;
    struct cache *nodes, *settings;
    struct enforcer *enforcer;
    struct timer next;
    struct round *round;
    bool is_stale; /* the cluster changed during the round */
    unsigned failures;
    char *complaint;
    atomic_bool stopping;
    struct kube_programs programs;
    struct supervisor *proxy;
};

static void complain(struct machine_network *self, const char *text)
{
    if (text && !text_eq(text, self->complaint))
        log_warn("pod network: %s", text);
    xreplace(&self->complaint, text);
}

static void work(void *arg)
{
    struct machine_network *self = arg;
    struct round *round = self->round;
    const struct kubebin_request request = {self->options.kube_bin, round->version,
                                            .with_proxy = true, .without_apiserver = true,
                                            .cancelled = &self->stopping};

    if (!self->programs.proxy && !kubebin_find(&request, &self->programs, &round->err)) {
        kubebin_free(&self->programs);
        return;
    }
    round->ok =
        routes_apply(round->wanted, round->admits_pods ? self->options.cni_dir : NULL, &round->err);
}

static void start_proxy(struct machine_network *self, const char *pod_range)
{
    /* The sizes and timeouts of connection tracking belong to the whole machine. */
    json_t *command = COMMAND(self->programs.proxy, "--conntrack-max-per-core=0",
                              "--conntrack-tcp-timeout-established=0",
                              "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0");

    process_add_arg(command, "--kubeconfig=%s", self->options.kubeconfig);
    process_add_arg(command, "--hostname-override=%s", self->options.name);
    process_add_arg(command, "--cluster-cidr=%s", pod_range);
    self->proxy =
        supervisor_new(&(struct supervised){"kube-proxy", self->options.log_path, command});
    supervisor_start(self->proxy);
}

static void end_round(struct machine_network *self)
{
    arena_free(&self->round->arena);
    free(self->round);
    self->round = NULL;
}

static void on_worked(void *arg)
{
    struct machine_network *self = arg;
    const struct round *round = self->round;
    int64_t pause =
        round->ok ? REPAIR_INTERVAL : clock_backoff(self->failures, SECOND, REPAIR_INTERVAL);

    self->failures = round->ok ? 0 : self->failures + 1;
    complain(self, round->ok ? NULL : round->err.text);
    if (self->programs.proxy && !self->proxy)
        start_proxy(self, js_str(round->wanted, "podRange"));
    end_round(self);
    timer_start(&self->next, self->is_stale ? 0 : pause);
}

static void begin_round(void *arg)
{
    struct machine_network *self = arg;
    const json_t *settings = cache_get(self->settings, JOIN_NAMESPACE "/" JOIN_SETTINGS);
    const json_t *wanted =
        routes_wanted(self->nodes, self->options.name, js_str(settings, "data.podRange"));
    int minor = discovery_minor(self->cluster->discovery);

    if (!settings && cache_state(self->settings) != CACHE_LOADING)
        complain(self, "the cluster is no tenant with --private-nodes; use its own pod network");
    if (!wanted || !minor || cache_state(self->nodes) != CACHE_SYNCED)
        return;

    self->round = NEW(struct round);
    SCRATCH_IN(&self->round->arena);
    self->round->wanted = js_copy(wanted);
    self->round->version = scratch_printf("1.%d", minor);
    self->round->admits_pods = enforcer_is_enforcing(self->enforcer);
    self->is_stale = false;
    loop_offload(work, on_worked, self);
}

static void on_state(void *arg)
{
    struct machine_network *self = arg;

    self->is_stale = true;
    if (!self->round && !self->options.policies_only)
        timer_start(&self->next, 0);
}

static void on_change(void *network, struct cache_event *event)
{
    if (cache_event_changed(event, "spec.podCIDR") || cache_event_changed(event, "data") ||
        cache_event_changed(event, "status.addresses"))
        on_state(network);
}

static void connect_to_cluster(void *arg)
{
    struct machine_network *self = arg;
    struct cache_listener listener = {on_change, on_state, self};
    struct kubeconfig config;
    struct err err;

    if (kubeconfig_load(&config, self->options.kubeconfig, NULL, &err))
        self->client = kube_client_new("cluster", &config, 4, &err);
    if (!self->client) {
        if (err.kind != ERR_NOT_FOUND)
            complain(self, err.text);
        timer_start(&self->next, KUBECONFIG_POLL);
        return;
    }
    self->next.fire = begin_round;
    self->cluster = cluster_new("cluster", self->client, NULL);
    self->enforcer = enforcer_start(self->cluster, self->options.name, on_state, self);
    if (self->options.policies_only)
        return;
    self->nodes = cluster_cache_with(self->cluster, &RES_NODES,
                                     (struct cache_options){.without = "status.images"});
    self->settings = cluster_cache_with(
        self->cluster, &RES_CONFIG_MAPS,
        (struct cache_options){.namespace = JOIN_NAMESPACE, .name = JOIN_SETTINGS});
    cache_subscribe(self->nodes, listener);
    cache_subscribe(self->settings, listener);
    discovery_subscribe(self->cluster->discovery, on_state, self);
}

struct machine_network *machine_network_start(const struct machine_network_options *options)
{
    struct machine_network *self = NEW(struct machine_network);
    struct err err;

    self->options = *options;
    if (!options->policies_only)
        routes_withdraw_after_boot(options->cni_dir);
    else if (!enforcer_filter_bridges(&err))
        log_warn("network policies: %s; without br_netfilter, pods on one bridge reach each other",
                 err.text);
    self->next = (struct timer){connect_to_cluster, self};
    timer_start(&self->next, 0);
    return self;
}

void machine_network_free(struct machine_network *network)
{
    if (!network)
        return;
    network->stopping = true;
    if (network->round) {
        loop_abandon(network);
        end_round(network);
    }
    enforcer_free(network->enforcer);
    cluster_free(network->cluster);
    if (network->client)
        kube_client_free(network->client);
    timer_stop(&network->next);
    supervisor_free(network->proxy);
    kubebin_free(&network->programs);
    free(network->complaint);
    free(network);
}
