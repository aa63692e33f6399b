#include "tenant/run.h"

#include "base/log.h"
#include "base/metrics.h"
#include "config/config.h"
#include "tenant/control/api_options.h"
#include "tenant/control/apiserver.h"
#include "tenant/control/controller_manager.h"
#include "tenant/control/default_account.h"
#include "tenant/control/scheduler.h"
#include "tenant/control/sleep.h"
#include "tenant/control/workers.h"
#include "tenant/egress/backends.h"
#include "tenant/egress/egress.h"
#include "tenant/ha/replica.h"
#include "tenant/ha/shared_keys.h"
#include "tenant/health.h"
#include "tenant/lifecycle.h"
#include "tenant/network/dns.h"
#include "tenant/network/front_service.h"
#include "tenant/network/gate.h"
#include "tenant/network/network.h"
#include "tenant/owner/ownership.h"
#include "tenant/pki/cert_renewal.h"
#include "tenant/pki/certs.h"
#include "tenant/preflight.h"
#include "tenant/publisher.h"
#include "tenant/state/migrate.h"
#include "tenant/state/storage.h"

static void keep_config(struct tenant *tenant, const json_t *config)
{
    SCRATCH_IN(&tenant->arena);

    tenant->config = js_copy(config);
    tenant->dns_zone = js_str(tenant->config, "dns.zone");
}

static bool load_config(struct tenant *tenant, struct err *err)
{
    SCRATCH;
    const json_t *config = config_load(tenant->options.config_path, err);

    if (!config)
        return false;
    keep_config(tenant, config);
    return true;
}

static bool inspect_folder(struct tenant *tenant, struct err *err)
{
    const struct tenant_options *options = &tenant->options;

    if (!datadir_open(&tenant->dir, options->data_dir, options->name, options->host_namespace, err))
        return false;
    tenant->host_namespace = tenant->dir.host_namespace;
    return true;
}

static void release_folder(struct tenant *tenant)
{
    datadir_close(&tenant->dir);
}

static bool listen_at_gate(struct tenant *tenant, struct err *err)
{
    tenant->gate = gate_new(&tenant->options.listen, err);
    if (!tenant->gate)
        return err_set(err, err->kind, "%s; choose another address with --listen", err->text);
    certs_drop_misleading_kubeconfig(tenant);
    return true;
}

static void free_gate(struct tenant *tenant)
{
    gate_free(tenant->gate);
    tenant->gate = NULL;
}

static bool find_programs(struct tenant *tenant, struct err *err)
{
    const struct kubebin_request request = {
        .folder = tenant->options.kube_bin,
        .version = tenant->options.kube_version,
        .last_version = tenant->dir.kube_version,
        .with_controller_manager = tenant->options.controllers == CONTROLLERS_UPSTREAM,
        .with_scheduler = tenant->options.mode == MODE_PRIVATE,
        .cancelled = &tenant->stopping,
    };

    return kubebin_find(&request, &tenant->programs, err);
}

static void forget_programs(struct tenant *tenant)
{
    kubebin_free(&tenant->programs);
}

static bool claim_folder(struct tenant *tenant, struct err *err)
{
    return datadir_claim(&tenant->dir, err);
}

/* Only a version that has served may have stored what an older one cannot read. */
static bool record_version(struct tenant *tenant, struct err *err)
{
    return datadir_set_kube_version(&tenant->dir, kube_version_text(tenant->programs.version), err);
}

static bool open_gate(struct tenant *tenant, struct err *err UNUSED)
{
    tenant->started = true;
    apiserver_update_gate(tenant);
    return true;
}

/* The API server stops quickly only when it has no clients. */
static void close_gate(struct tenant *tenant)
{
    tenant->started = false;
    apiserver_update_gate(tenant);
    if (tenant->stopping)
        free_gate(tenant);
}

static bool announce(struct tenant *tenant, struct err *err UNUSED)
{
    log_info("tenant %s is ready: Kubernetes %s on %s; try: kubectl --kubeconfig %s get namespaces",
             tenant->options.name, tenant->dir.kube_version, address_text(&tenant->options.listen),
             datadir_path(&tenant->dir, "kubeconfig"));
    return true;
}

/* Started from the top and stopped from the bottom. */
static const struct step steps[] = {
    {.run = load_config},
    {.await = migrate_restore, .only = MODE_HOSTED},

    /* Checks, which change nothing of the tenant's, here or on the host. */
    {.run = inspect_folder, .stop = release_folder},
    {.run = storage_check},
    {.run = listen_at_gate, .stop = free_gate},
    {.run = health_start, .stop = health_stop},
    {.start = preflight_start, .stop = preflight_stop, .only = MODE_HOSTED},
    {.offload = find_programs, .stop = forget_programs},
    {.await = ownership_check, .stop = ownership_free, .only = MODE_HOSTED},

    /* What the API server needs. */
    {.offload = claim_folder},
    {.await = migrate_snapshot},
    {.offload = storage_open, .stop = storage_close},
    {.run = storage_listen},
    {.start = preflight_create_namespace, .only = MODE_HOSTED},
    {.offload = network_prepare, .stop = network_free},
    {.start = front_service_start, .stop = front_service_stop, .only = MODE_HOSTED},
    {.run = network_choose_ranges, .only = MODE_PRIVATE},
    {.offload = network_save},
    {.offload = health_publish, .stop = health_withdraw},
    {.offload = certs_prepare},
    {.offload = api_options_prepare},
    {.offload = shared_keys_read, .stop = shared_keys_free},
    {.start = shared_keys_exchange},
    {.offload = shared_keys_adopt},
    {.run = replica_prepare, .stop = replica_free},
    {.offload = certs_prepare_for_nodes, .only = MODE_PRIVATE},
    {.offload = egress_write_config},
    {.run = backends_prepare, .stop = backends_free},
    {.run = egress_start, .stop = egress_stop},
    {.run = apiserver_prepare, .stop = apiserver_free},
    {.offload = certs_issue_serving},
    {.run = workers_prepare, .stop = workers_free},
    {.offload = tenant_dns_prepare, .stop = tenant_dns_free},
    {.run = ownership_guard, .stop = ownership_unguard, .only = MODE_HOSTED},
    {.offload = publisher_prepare, .stop = publisher_free, .only = MODE_HOSTED},
    {.run = publisher_start},
    {.start = apiserver_start, .drain = apiserver_stop, .while_awake = true},
    {.offload = record_version},
    {.offload = storage_record},
    {.offload = migrate_record},

    /* What clients expect to find. */
    {.start = workers_start, .stop = workers_stop, .while_awake = true, .only = MODE_HOSTED},
    {.start = workers_start_private, .stop = workers_stop_private, .only = MODE_PRIVATE},
    {.await = ownership_take},
    {.run = shared_keys_keep},
    {.run = replica_stand, .drain = replica_leave},
    {.run = tenant_dns_follow, .stop = tenant_dns_unfollow, .while_awake = true},
    {.start = backends_start, .stop = backends_stop, .while_awake = true},
    {.run = controller_manager_prepare, .stop = controller_manager_free},
    {.start = controller_manager_start, .drain = controller_manager_stop},
    {.run = scheduler_prepare, .stop = scheduler_free, .only = MODE_PRIVATE},
    {.start = scheduler_start, .drain = scheduler_stop, .only = MODE_PRIVATE},
    {.start = network_await, .stop = network_stop_waiting, .only = MODE_HOSTED},
    {.start = default_account_await, .stop = default_account_stop},

    {.run = open_gate, .stop = close_gate, .while_awake = true},
    {.run = replica_join, .drain = replica_leave},
    {.offload = certs_write_kubeconfig, .stop = certs_remove_kubeconfig},
    {.run = cert_renewal_start, .drain = cert_renewal_stop},
    {.run = sleep_start, .stop = sleep_stop},
    {.run = announce},
};

bool tenant_run(const struct tenant_options *options, struct err *err)
{
    struct tenant tenant = {.options = *options, .began_at = clock_monotonic()};
    bool clean = lifecycle_run(&tenant, steps, COUNT(steps), err);

    arena_free(&tenant.arena);
    metrics_reset();
    return clean;
}
