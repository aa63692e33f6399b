#include "tenant/workers.h"

#include "controllers/controllers.h"
#include "reconcile/admission.h"
#include "sync/copy.h"
#include "tenant/network.h"

enum {
    TENANT_REQUESTS_IN_FLIGHT = 32
};

static size_t count_pods_of_other_stores(const struct workers *workers)
{
    size_t count = 0;

    JS_EACH (key, cache_keys(workers->host_pods, NULL)) {
        SCRATCH;
        const json_t *copy = cache_get(workers->host_pods, js_str(key, ""));

        count += copy_origin(&workers->syncer, copy) && !copy_may_delete(&workers->syncer, copy);
    }
    return count;
}

static void start_controllers(struct tenant *tenant)
{
    const struct syncer *syncer = &tenant->workers->syncer;
    struct controllers *controllers = executor_alloc(syncer->executor, sizeof *controllers);

    *controllers = (struct controllers){
        .executor = syncer->executor,
        .tenant = syncer->tenant,
        .host = syncer->host,
        .admission = syncer->admission,
        .config = tenant->config,
        .tenant_name = tenant->options.name,
        .ca_pem = tenant->ca_pem,
        .ca_key_pem = tenant->ca_key_pem,
        .account_key_pem = tenant->account_key_pem,
    };
    if (tenant->options.controllers == CONTROLLERS_UPSTREAM)
        controllers_start_beside_upstream(controllers);
    else
        controllers_start(controllers);
}

/* kube-system is made with the datastore and cannot be deleted, so its UID names the datastore. */
static const char *store_identity(const struct workers *workers)
{
    return scan_str(cache_peek(workers->namespaces, "kube-system"), "metadata.uid");
}

static void start_when_identified(void *arg)
{
    struct tenant *tenant = arg;
    struct workers *workers = tenant->workers;
    const char *store = store_identity(workers), *name = tenant->options.name;

    if (!*store || cache_state(workers->host_pods) != CACHE_SYNCED)
        return;
    cache_unsubscribe(workers->namespaces, workers);
    cache_unsubscribe(workers->host_pods, workers);
    workers->syncer.store = xstrdup(store);

    size_t strays = count_pods_of_other_stores(workers);
    if (strays) {
        tenant_fail(
            tenant,
            "host namespace %s holds %zu pod(s) of a tenant %s whose state is not here; use "
            "its data folder or restore its snapshot, choose another --host-namespace, or "
            "remove them: kubectl -n %s delete pods -l " LABEL_TENANT "=%s",
            tenant->host_namespace, strays, name, tenant->host_namespace, name);
        return;
    }
    syncer_start(&workers->syncer);
    start_controllers(tenant);
    workers->done(tenant);
}

static void on_state(void *workers)
{
    timer_start(&((struct workers *)workers)->check, 0);
}

static void on_change(void *workers, struct cache_event *event UNUSED)
{
    on_state(workers);
}

void workers_start(struct tenant *tenant, tenant_done done)
{
    struct err err;
    struct kube_client *client = tenant_new_client(tenant, TENANT_REQUESTS_IN_FLIGHT, &err);

    if (!client) {
        tenant_fail(tenant, "%s", err.text);
        return;
    }

    struct workers *workers = tenant->workers = NEW(struct workers);
    struct cluster *own = cluster_new("tenant", client, NULL);
    struct cluster *host = cluster_new("host", tenant->host, tenant->host_namespace);
    *workers = (struct workers){
        .client = client,
        .syncer = {.executor = executor_new(own, datadir_path(&tenant->dir, "lessons.json")),
                   .tenant = own,
                   .host = host,
                   .admission = admission_new(),
                   .name = tenant->options.name,
                   .config = tenant->config,
                   .network = &tenant->network->host,
                   .api_ip = tenant->service_ip,
                   .dns_ip = tenant->network->host.address ? tenant->service_ip : NULL,
                   .helper_image = tenant->options.helper_image},
        .namespaces = cluster_cache(own, &RES_NAMESPACES),
        .host_pods = cluster_cache(host, &RES_PODS),
        .check = {start_when_identified, tenant},
        .done = done,
    };
    cache_subscribe(workers->namespaces, (struct cache_listener){on_change, on_state, workers});
    cache_subscribe(workers->host_pods, (struct cache_listener){NULL, on_state, workers});
}

void workers_stop(struct tenant *tenant)
{
    struct workers *workers = tenant->workers;

    if (!workers)
        return;
    timer_stop(&workers->check);
    executor_free(workers->syncer.executor);
    admission_free(workers->syncer.admission);
    cluster_free(workers->syncer.tenant);
    cluster_free(workers->syncer.host);
    kube_client_free(workers->client);
    free((char *)workers->syncer.store);
    free(workers);
    tenant->workers = NULL;
}
