#include "manager/manager.h"

#include "base/heap.h"
#include "base/log.h"
#include "base/metrics.h"
#include "contract/host_addons.h"
#include "kube/election.h"
#include "manager/api.h"
#include "manager/caches.h"
#include "manager/planners.h"
#include "manager/status.h"
#include "net/loop.h"
#include "net/monitor.h"

enum {
    MAX_IN_FLIGHT = 32,
    /* Looks at the host, half a second apart, after which what is amiss is worth a warning. */
    WARN_AFTER = 10,
};

struct manager {
    struct manager_options options;
    struct kube_client *client, *lease_client;
    struct election *election;
    bool stopping;

    /* While it leads. */
    struct cluster *host;
    struct executor *executor;
    struct caches *caches; /* once the API is there */
    struct kube_call *call;
    struct timer next_look;
    unsigned looks;
};

static void look_again(struct manager *manager, const char *diagnosis)
{
    if (diagnosis && ++manager->looks == WARN_AFTER)
        log_warn("%s", diagnosis);
    if (!diagnosis && manager->looks >= WARN_AFTER)
        log_info("the manager can work now");
    if (!diagnosis)
        manager->looks = 0;
    timer_start(&manager->next_look, !diagnosis                    ? MINUTE
                                     : manager->looks < WARN_AFTER ? SECOND / 2
                                                                   : 5 * SECOND);
}

static bool is_awaited(const struct cache *cache)
{
    return cache_state(cache) != CACHE_SYNCED && !caches_is_optional(cache_resource(cache));
}

/* NULL once each cache has listed. One that was refused would wait minutes before it asks again. */
static const char *retry_caches(const struct manager *manager)
{
    const char *diagnosis = NULL;

    MAP_EACH (slot, &manager->host->caches) {
        if (cache_state(slot->value) == CACHE_UNAVAILABLE)
            cache_retry(slot->value);
        if (is_awaited(slot->value))
            diagnosis =
                scratch_printf("cannot list the host's %s yet; the manager needs the rights "
                               "that its chart grants",
                               cache_resource(slot->value)->plural);
    }
    return diagnosis;
}

/* The API's first definition has no status subresource, and would drop sublet's fields. */
static void on_api(void *arg, const struct kube_reply *reply)
{
    struct manager *manager = arg;
    const json_t *kinds = js_get(js_parse(reply->body.start, reply->body.len, NULL), "resources");
    bool is_served = js_find(kinds, "name", "virtualclusters/status") &&
                     js_find(kinds, "name", RES_CLUSTER_VERSIONS.plural);

    manager->call = NULL;
    if (is_served && !manager->caches)
        manager->caches =
            planners_start(manager->executor, manager->host, &manager->options.policy);

    const char *diagnosis = retry_caches(manager);
    if (!is_served && !(diagnosis && manager->options.installs_definitions))
        diagnosis =
            kube_ok(reply) || reply->status == 404
                ? "the host lacks sublet's definitions of VirtualCluster and ClusterVersion; "
                  "run the manager with --install-crds"
                : scratch_printf("cannot ask the host for its kinds: %s", reply->message);
    look_again(manager, diagnosis);
}

static void ask_for_api(struct manager *manager)
{
    manager->call =
        kube_send(manager->client, &(struct kube_request){.path = resource_group_path(API_VERSION),
                                                          .on_done = on_api,
                                                          .arg = manager});
}

static void on_openshift(void *arg, const struct kube_reply *reply)
{
    struct manager *manager = arg;

    manager->call = NULL;
    manager->options.policy.host_chooses_user = kube_ok(reply);
    if (kube_ok(reply) || reply->status == 404 || reply->status == 403)
        ask_for_api(manager);
    else
        look_again(manager,
                   scratch_printf("cannot ask the host for its kinds: %s", reply->message));
}

static void look(void *arg)
{
    struct manager *manager = arg;

    /* A burst of plans leaves many free pages behind. */
    heap_release();
    if (manager->caches)
        ask_for_api(manager);
    else
        manager->call =
            kube_send(manager->client, &(struct kube_request){.path = OPENSHIFT_SECURITY_PATH,
                                                              .on_done = on_openshift,
                                                              .arg = manager});
}

/* With new caches, so that nothing is planned from what an earlier leader has since changed. */
static void start_leading(struct manager *manager)
{
    manager->host = cluster_new("host", manager->client, NULL);
    manager->executor = executor_new(manager->host, NULL);
    executor_set_guard(manager->executor, election_is_leader, manager->election);
    if (manager->options.installs_definitions)
        definitions_start(manager->executor, manager->host);
    look(manager);
}

static void stop_leading(struct manager *manager)
{
    if (manager->call)
        kube_cancel(manager->call);
    timer_stop(&manager->next_look);
    executor_free(manager->executor);
    cluster_free(manager->host);
    manager->call = NULL;
    manager->executor = NULL;
    manager->host = NULL;
    manager->caches = NULL;
    manager->looks = 0;
}

static void on_leadership(void *arg, bool leading)
{
    if (leading) {
        log_info("this manager leads");
        start_leading(arg);
    } else {
        log_warn("this manager could not renew its Lease, and stands by");
        stop_leading(arg);
    }
}

/* One that stands by is ready too, or a rolling update would never end. */
static bool is_ready(void *arg)
{
    const struct manager *manager = arg;

    if (!manager->host)
        return *election_holder(manager->election);
    MAP_EACH (slot, &manager->host->caches)
        if (is_awaited(slot->value))
            return false;
    return manager->caches != NULL;
}

static void measure(void *arg)
{
    const struct manager *manager = arg;

    election_show_leader(election_is_leader(manager->election));
    vc_status_measure(manager->caches);
}

static void on_resigned(void *arg UNUSED)
{
    loop_stop();
}

static void on_signal(void *arg)
{
    struct manager *manager = arg;

    if (manager->stopping)
        return;
    manager->stopping = true;
    stop_leading(manager);
    election_resign(manager->election, on_resigned);
}

static struct kube_client *connect_to_host(struct manager_options *options, struct err *err)
{
    struct kubeconfig config;

    if (!kubeconfig_load(&config, options->kubeconfig, options->context, err))
        return NULL;
    if (!options->namespace)
        options->namespace = scratch_strdup(config.namespace ? config.namespace : "default");
    return kube_client_new("host", &config, MAX_IN_FLIGHT, err);
}

static void run_election(struct manager *manager)
{
    const struct election_options candidate = {manager->lease_client, manager->options.namespace,
                                               MANAGER_LEASE,         election_identity(),
                                               on_leadership,         manager};

    loop_on_termination(on_signal, manager);
    log_info("standing for the Lease %s/" MANAGER_LEASE " as %s; health and metrics are on %s",
             candidate.namespace, candidate.identity,
             address_text(&manager->options.health_listen));
    manager->election = election_new(&candidate);
    loop_run();
    election_free(manager->election);
    loop_on_termination(NULL, NULL);
}

bool manager_run(const struct manager_options *options, struct err *err)
{
    struct manager manager = {*options, .next_look = {look, &manager}};
    const struct monitor_options watched = {"manager", is_ready, measure, .arg = &manager};
    struct monitor *monitor = NULL;

    if ((manager.client = connect_to_host(&manager.options, err)) &&
        (manager.lease_client = connect_to_host(&manager.options, err)))
        monitor = monitor_new(&manager.options.health_listen, watched, err);

    bool started = monitor != NULL;
    manager.options.policy.namespace = manager.options.namespace;
    if (started)
        run_election(&manager);
    monitor_free(monitor);
    kube_client_free(manager.lease_client);
    kube_client_free(manager.client);
    metrics_reset();
    return started;
}
