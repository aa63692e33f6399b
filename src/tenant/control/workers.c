#include "tenant/control/workers.h"

#include "admission/admission.h"
#include "base/digest.h"
#include "contract/pod_contract.h"
#include "controllers/autoscale/usage_alarms.h"
#include "controllers/cluster/nodes/bootstrap_objects.h"
#include "controllers/registry.h"
#include "kube/well_known.h"
#include "sync/copy.h"
#include "sync/from_host/nodes.h"
#include "sync/marks.h"
#include "sync/start.h"
#include "sync/to_host/budgets.h"
#include "sync/to_host/policy/host_ranges.h"
#include "sync/to_host/token_signer.h"
#include "tenant/control/api_options.h"
#include "tenant/control/apiserver.h"
#include "tenant/ha/replica.h"
#include "tenant/lifecycle.h"
#include "tenant/manifests/startup.h"
#include "tenant/network/dns.h"
#include "tenant/network/network.h"
#include "tenant/owner/ownership.h"
#include "tenant/pki/keyring.h"

/* All tenants of a host see a class change, and its nodes have no room for all to wake at once. */
#define CLASS_CHANGE_SPREAD (5 * MINUTE)

enum {
    /* A whole batch of pod creates, beside what the syncer has under way. */
    TENANT_REQUESTS_IN_FLIGHT = 96
};

static struct cache *host_pods(const struct workers *workers)
{
    return cluster_cache(workers->host, &RES_PODS);
}

static size_t count_pods_of_other_stores(const struct workers *workers)
{
    size_t count = 0;

    JS_EACH (key, cache_keys(host_pods(workers), NULL)) {
        SCRATCH;
        const json_t *copy = cache_get(host_pods(workers), js_str(key, ""));

        count += copy_origin(&workers->syncer, copy) && !copy_may_delete(&workers->syncer, copy);
    }
    return count;
}

static struct controllers *new_controllers(const struct tenant *tenant)
{
    const struct syncer *syncer = &tenant->workers->syncer;
    struct controllers *controllers = executor_alloc(syncer->executor, sizeof *controllers);

    *controllers = (struct controllers){
        .executor = syncer->executor,
        .tenant = syncer->tenant,
        .host = syncer->host,
        .admission = syncer->admission,
        .config = tenant->config,
        .is_hibernating = syncer->is_hibernating,
        .tenant_name = tenant->options.name,
        .ca_pem = tenant->ca_pem,
        .ca_key_pem = tenant->ca_key_pem,
        .account_key_pem = tenant->account_key_pem,
        .node_ca_pem = tenant->node_ca_pem,
        .node_ca_key_pem = tenant->node_ca_key_pem,
        .former_key_ids = tenant->former_key_ids,
        .trusted_pem = tenant->trusted_pem,
        .revoked_before = keyring_revoked_before(tenant->keyring, tenant->keys_loaded_at),
        .usage_alarms = tenant->workers->usage_alarms,
    };
    return controllers;
}

static unsigned controller_mode(const struct tenant *tenant)
{
    return tenant->options.controllers == CONTROLLERS_UPSTREAM ? 0 : MODE_BUILT_IN;
}

/* kube-system is made with the datastore and cannot be deleted, so its UID names the datastore. */
static bool identify_store(struct tenant *tenant, struct err *err)
{
    struct workers *workers = tenant->workers;
    const struct cache *namespaces = cluster_cache(workers->syncer.tenant, &RES_NAMESPACES);
    const struct cache *pods = host_pods(workers);
    /* Among them are the owners of copies (sync/owners.h). */
    const struct cache *config_maps = cluster_cache(workers->host, &RES_CONFIG_MAPS);
    const char *name = tenant->options.name;

    while (!cache_has(namespaces, KUBE_SYSTEM) || cache_state(pods) != CACHE_SYNCED ||
           cache_state(config_maps) != CACHE_SYNCED)
        if (!lifecycle_wait(tenant))
            return false;
    workers->syncer.store = workers->store =
        tenant_strdup(tenant, obj_uid(cache_get(namespaces, KUBE_SYSTEM)));

    size_t strays = count_pods_of_other_stores(workers);
    return !strays ||
           err_set(err, ERR_FAILED,
                   "host namespace %s holds %zu pod(s) of a tenant %s whose state is not here; use "
                   "its data folder or restore its snapshot, choose another --host-namespace, or "
                   "remove them: kubectl -n %s delete pods -l " LABEL_TENANT "=%s",
                   tenant->host_namespace, strays, name, tenant->host_namespace, name);
}

static bool open_executor(struct tenant *tenant, struct err *err)
{
    struct kube_client *client = apiserver_new_client(tenant, TENANT_REQUESTS_IN_FLIGHT, err);

    if (!client)
        return false;

    struct workers *workers = tenant->workers;
    struct cluster *own = cluster_new("tenant", client, NULL);
    workers->client = client;
    workers->syncer = (struct syncer){
        .executor = executor_new(own, datadir_path(&tenant->dir, "lessons.json")),
        .tenant = own,
        .host = workers->host,
        .admission = admission_new(),
        .name = tenant->options.name,
        .config = tenant->config,
        .store = workers->store,
        .network = &tenant->network->host,
        .api_ip = tenant->service_ip,
        .dns_ip = tenant->network->host.address ? tenant->service_ip : NULL,
        .helper_image = tenant->options.helper_image,
        .has_owners = tenant->options.settings_path != NULL,
        .is_hibernating = workers->is_hibernating,
        .hibernated_until = workers->hibernated_until,
        .former_key_ids = tenant->former_key_ids,
        .own_pod = tenant->options.pod_name,
        .own_pod_uid = tenant->options.pod_uid,
    };
    replica_govern(tenant, workers->syncer.executor);
    return true;
}

/* An audit log must show each token, and flags can bring admission that no object shows. */
static void prepare_token_signer(const struct tenant *tenant)
{
    struct syncer *syncer = &tenant->workers->syncer;

    if (!api_options_audit_policy(tenant) && api_options_allow_precedents(tenant))
        syncer->token_signer =
            token_signer_new(syncer->executor, syncer->tenant, tenant->programs.version.minor,
                             tenant->account_key_pem);
}

bool workers_start(struct tenant *tenant, struct err *err)
{
    usage_alarms_disarm(tenant->workers->usage_alarms);
    if (!open_executor(tenant, err) || (!tenant->workers->store && !identify_store(tenant, err)))
        return false;

    struct controllers *controllers = new_controllers(tenant);
    ownership_govern(tenant);
    prepare_token_signer(tenant);
    syncer_start(&tenant->workers->syncer);
    controllers_start(controllers, controller_mode(tenant) | MODE_HOST_NODES);
    startup_manifests_apply(tenant);
    return true;
}

static void close_executor(struct workers *workers)
{
    executor_free(workers->syncer.executor);
    admission_free(workers->syncer.admission);
    cluster_free(workers->syncer.tenant);
    kube_client_free(workers->client);
    workers->syncer = (struct syncer){0};
    workers->client = NULL;
}

void workers_stop(struct tenant *tenant)
{
    struct workers *workers = tenant->workers;

    workers->awaits_nodes = workers->syncer.nodes && nodes_are_awaited(&workers->syncer);
    replica_release(tenant, workers->syncer.executor);
    close_executor(workers);
    /* These are only shown. They wake nobody, and are listed again for the next who looks. */
    cluster_drop_cache(workers->host, cluster_cache(workers->host, &RES_EVENTS));
    cluster_drop_cache(workers->host, cluster_cache(workers->host, &RES_RESOURCE_QUOTAS));
}

static void on_bootstrapped(void *workers)
{
    ((struct workers *)workers)->is_bootstrapped = true;
}

bool workers_start_private(struct tenant *tenant, struct err *err)
{
    struct workers *workers = tenant->workers;
    const struct host_network *network = &tenant->network->host;
    const struct front front = {
        .address = network->address,
        .api_port = network->api_port,
        .dns_port = network->dns_port,
        .dns_ip = tenant_strdup(tenant, tenant_dns_ip(tenant)),
        .on_kept = on_bootstrapped,
        .arg = workers,
    };

    if (!open_executor(tenant, err))
        return false;
    workers->host = workers->syncer.host = workers->syncer.tenant;
    network_open_api_port(tenant);

    struct controllers *controllers = new_controllers(tenant);
    bootstrap_objects_start(controllers, &front);
    controllers_start(controllers, controller_mode(tenant) | MODE_PRIVATE_NODES);
    startup_manifests_apply(tenant);
    while (!workers->is_bootstrapped && !tenant->stopping)
        lifecycle_wait(tenant);
    return true;
}

void workers_stop_private(struct tenant *tenant)
{
    close_executor(tenant->workers);
    tenant->workers->host = NULL;
}

bool workers_prepare(struct tenant *tenant, struct err *err UNUSED)
{
    tenant->workers = tenant_alloc(tenant, sizeof *tenant->workers);
    if (!tenant->host)
        return true;
    tenant->workers->host = cluster_new("host", tenant->host, tenant->host_namespace);
    tenant->workers->usage_alarms = usage_alarms_new();
    host_pods(tenant->workers);
    return true;
}

void workers_free(struct tenant *tenant)
{
    usage_alarms_free(tenant->workers->usage_alarms);
    cluster_free(tenant->workers->host);
}

static bool concerns(const struct tenant *tenant, struct cache_event *event)
{
    const char *kind = cache_resource(event->cache)->kind;

    if (text_eq(kind, "Pod"))
        return names_origin(tenant->options.name, marks_last_seen(event)) != NULL;
    if (text_eq(kind, "Node"))
        return (tenant->workers->awaits_nodes && nodes_offer_changed(tenant->config, event)) ||
               host_ranges_changed(tenant->config, event) ||
               budgets_mind_node(tenant->workers->host, event);
    return !text_eq(kind, "Event") && !obj_label(cache_event_object(event), LABEL_PUBLISHED);
}

static void notify_once(void *arg)
{
    struct tenant *tenant = arg;
    void (*notify)(struct tenant *) = tenant->workers->on_host_change;

    tenant->workers->on_host_change = NULL;
    if (notify)
        notify(tenant);
}

static void on_host_event(void *arg, struct cache_event *event)
{
    struct tenant *tenant = arg;
    const struct resource *resource = cache_resource(event->cache);
    struct timer *later = &tenant->workers->class_change;

    if (!tenant->workers->on_host_change || !concerns(tenant, event))
        return;
    if (resource->namespaced || !text_ends(resource->kind, "Class"))
        notify_once(tenant);
    else if (!timer_pending(later))
        timer_start(later, (int64_t)random_below(CLASS_CHANGE_SPREAD));
}

void workers_watch_host(struct tenant *tenant, void (*notify)(struct tenant *tenant))
{
    timer_stop(&tenant->workers->class_change);
    tenant->workers->class_change = (struct timer){notify_once, tenant};
    /* Subscribing reports what is there already, which is no change. */
    tenant->workers->on_host_change = NULL;
    MAP_EACH (slot, &tenant->workers->host->caches) {
        /* Work may be waiting for a kind that cannot be read, even if it turns out to be empty. */
        bool is_awaited = cache_state(slot->value) != CACHE_SYNCED;

        cache_unsubscribe(slot->value, tenant);
        cache_subscribe(slot->value, (struct cache_listener){
                                         on_host_event, is_awaited ? notify_once : NULL, tenant});
    }
    tenant->workers->on_host_change = notify;
}

void workers_watch_usage(struct tenant *tenant, void (*notify)(void *tenant))
{
    usage_alarms_arm(tenant->workers->usage_alarms,
                     (struct controllers){.host = tenant->workers->host,
                                          .config = tenant->config,
                                          .tenant_name = tenant->options.name},
                     notify, tenant);
}

const char *workers_pod_at(const struct tenant *tenant, const char *ip)
{
    const struct cache *pods = host_pods(tenant->workers);

    JS_EACH (key, cache_keys(pods, NULL)) {
        struct span pod = cache_peek(pods, js_str(key, ""));

        if (text_eq(scan_str(pod, "status.podIP"), ip) &&
            text_eq(scan_str(pod, "status.phase"), "Running"))
            return tenant->host
                       ? names_origin(tenant->options.name, cache_get(pods, js_str(key, "")))
                       : js_str(key, "");
    }
    return NULL;
}
