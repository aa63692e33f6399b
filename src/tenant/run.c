#include "tenant/run.h"

#include "base/file.h"
#include "base/log.h"
#include "base/metrics.h"
#include "config/config.h"
#include "contract/pod_contract.h"
#include "contract/router_name.h"
#include "tenant/control/api_options.h"
#include "tenant/control/apiserver.h"
#include "tenant/control/components.h"
#include "tenant/control/proxy_setup.h"
#include "tenant/control/sleep.h"
#include "tenant/control/workers.h"
#include "tenant/egress/backends.h"
#include "tenant/egress/egress.h"
#include "tenant/ha/replica.h"
#include "tenant/ha/shared_keys.h"
#include "tenant/health.h"
#include "tenant/hibernation.h"
#include "tenant/lifecycle.h"
#include "tenant/manifests/startup.h"
#include "tenant/network/dns.h"
#include "tenant/network/front_service.h"
#include "tenant/network/gate.h"
#include "tenant/network/network.h"
#include "tenant/owner/ownership.h"
#include "tenant/pki/cert_renewal.h"
#include "tenant/pki/certs.h"
#include "tenant/pki/rotation.h"
#include "tenant/preflight.h"
#include "tenant/publisher.h"
#include "tenant/reload.h"
#include "tenant/state/backup_schedule.h"
#include "tenant/state/migrate.h"
#include "tenant/state/storage.h"

static bool load_config(struct tenant *tenant, struct err *err)
{
    tenant->config = tenant_copy(tenant, config_load(tenant->options.config_path, err));
    tenant->dns_zone = js_str(tenant->config, "dns.zone");
    return tenant->config != NULL;
}

static bool inspect_folder(struct tenant *tenant, struct err *err)
{
    const struct tenant_options *options = &tenant->options;

    if (!datadir_open(&tenant->dir, options->data_dir, options->name, options->host_namespace, err))
        return false;
    tenant->host_namespace = tenant->dir.host_namespace;

    SCRATCH_IN(&tenant->arena);
    router_name_expose(js_get(tenant->config, "expose"), tenant->host_namespace);
    return true;
}

static void release_folder(struct tenant *tenant)
{
    datadir_close(&tenant->dir);
}

static bool listen_at_gate(struct tenant *tenant, struct err *err)
{
    tenant->gate =
        tenant->listener < 0 ? gate_new(&tenant->options.listen, err) : gate_over(tenant->listener);
    tenant->listener = -1;
    if (!tenant->gate)
        return err_set(err, err->kind, "%s; choose another address with --listen", err->text);
    certs_drop_misleading_kubeconfig(tenant);
    return true;
}

static void free_gate(struct tenant *tenant)
{
    /* Through a restart, new clients wait in the kernel's queue. */
    if (tenant->gate && tenant->restarts)
        tenant->listener = gate_copy_socket(tenant->gate);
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
        .with_scheduler = scheduler_is_wanted(tenant),
        .scheduler_folder = tenant->options.pod_name ? POD_KIT : NULL,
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

static bool run_steps(struct tenant *tenant, struct err *err)
{
    const struct tenant_options *options = &tenant->options;
    bool is_private = options->mode == MODE_PRIVATE, is_replica = options->replicated;
    bool is_built_in = options->controllers != CONTROLLERS_UPSTREAM;
    /* Started from the top and stopped from the bottom. */
    const struct step steps[] = {
        {.run = load_config},
        {.run = migrate_restore, .skip = is_private},

        /* Checks, which change nothing of the tenant's, here or on the host. */
        {.run = inspect_folder, .stop = release_folder},
        {.run = storage_check},
        {.run = backup_schedule_check},
        {.run = listen_at_gate, .stop = free_gate},
        {.run = health_start, .stop = health_stop},
        {.run = preflight_start, .stop = preflight_stop, .skip = is_private},
        {.offload = find_programs, .stop = forget_programs},
        {.run = ownership_check, .skip = is_private},

        /* What the API server needs. */
        {.offload = claim_folder},
        {.run = migrate_snapshot},
        {.offload = storage_open, .stop = storage_close},
        {.run = storage_listen},
        {.run = preflight_create_namespace, .skip = is_private},
        {.offload = network_prepare, .stop = network_close},
        {.run = front_service_ensure, .skip = is_private},
        {.run = network_choose_ranges, .skip = !is_private},
        {.offload = network_save},
        {.offload = health_publish, .stop = health_withdraw},
        {.offload = certs_prepare_keys},
        {.offload = api_options_prepare},
        {.run = shared_keys_exchange, .skip = !is_replica},
        {.offload = rotation_apply},
        {.run = shared_keys_exchange, .skip = !is_replica},
        {.offload = certs_prepare},
        {.offload = api_options_prepare, .skip = !is_replica},
        {.run = replica_prepare, .stop = replica_free, .skip = !is_replica},
        {.offload = egress_write_config},
        {.run = backends_prepare, .stop = backends_free},
        {.run = egress_start, .stop = egress_stop},
        {.run = apiserver_prepare, .stop = apiserver_free},
        {.offload = certs_issue_serving},
        {.run = proxy_setup_start, .stop = proxy_setup_stop},
        {.run = workers_prepare, .stop = workers_free},
        {.offload = hibernation_prepare},
        {.offload = tenant_dns_prepare, .stop = tenant_dns_free},
        {.run = ownership_guard, .stop = ownership_unguard, .skip = is_private},
        {.offload = publisher_prepare, .stop = publisher_free, .skip = is_private},
        {.run = backup_schedule_prepare},
        {.run = publisher_start},
        {.run = proxy_setup_read_audit_policy, .while_awake = true},
        {.run = apiserver_start, .stop = apiserver_stop, .while_awake = true},
        {.offload = record_version},
        {.offload = storage_record},
        {.offload = migrate_record},
        {.run = reload_start, .stop = reload_stop, .skip = !options->settings_path},

        /* What clients expect to find. A step that keeps hold of the workers' executor or of the
         * tenant's caches must also be in control/restart.c. */
        {.run = workers_start, .stop = workers_stop, .while_awake = true, .skip = is_private},
        {.run = workers_start_private, .stop = workers_stop_private, .skip = !is_private},
        {.run = ownership_take},
        {.run = shared_keys_keep, .skip = !is_replica},
        {.run = replica_stand, .stop = replica_leave, .skip = !is_replica},
        {.run = tenant_dns_follow, .stop = tenant_dns_unfollow, .while_awake = true},
        {.run = proxy_setup_follow, .stop = proxy_setup_unfollow, .while_awake = true},
        {.run = backends_start, .stop = backends_stop, .while_awake = true},
        {.run = proxy_setup_await, .while_awake = true},
        {.run = apiserver_await_defaults},
        {.run = controller_manager_start, .stop = controller_manager_stop, .skip = is_built_in},
        {.run = scheduler_prepare, .stop = scheduler_free},
        {.run = scheduler_start, .stop = scheduler_stop, .while_awake = true},
        {.run = network_await, .skip = is_private},
        {.run = apiserver_await_default_account},

        {.run = open_gate, .stop = close_gate, .while_awake = true},
        {.run = replica_join, .stop = replica_leave, .skip = !is_replica},
        {.run = startup_manifests_await},
        {.offload = certs_write_kubeconfig, .stop = certs_remove_kubeconfig},
        {.run = cert_renewal_start, .stop = cert_renewal_stop},
        {.run = backup_schedule_start, .stop = backup_schedule_stop},
        {.run = sleep_start, .stop = sleep_stop},
        {.run = hibernation_start,
         .stop = hibernation_stop,
         .skip = is_replica || is_private || !is_built_in},
        {.run = rotation_start, .stop = rotation_stop},
        {.run = announce},
    };

    return lifecycle_run(tenant, steps, COUNT(steps), err);
}

bool tenant_run(const struct tenant_options *options, struct err *err)
{
    struct tenant_options next = *options;
    AUTO_FD int listener = -1;

    for (;;) {
        struct tenant tenant = {
            .options = next, .began_at = clock_monotonic(), .listener = listener};
        bool clean = run_steps(&tenant, err);

        /* The ports that were chosen stay. */
        next.listen = tenant.options.listen;
        next.health_listen = tenant.options.health_listen;
        listener = tenant.listener;
        arena_free(&tenant.arena);
        metrics_reset();
        if (!clean || !tenant.restarts)
            return clean;
    }
}
