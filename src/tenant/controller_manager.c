#include "tenant/controller_manager.h"

#include "tenant/certs.h"
#include "tenant/process.h"
#include "tenant/supervisor.h"

#include <unistd.h>

struct controller_manager {
    struct address address; /* for its health check */
    int reservation;
    struct supervisor *supervisor;
    tenant_done done;
};

/* Naming a controller that its version lacks stops the program, hence the minor versions. */
static const struct {
    const char *name;
    int since;
} unwanted[] = {
    /* The host binds, attaches and grows volumes. */
    {"persistentvolume-attach-detach-controller"},
    {"persistentvolume-binder-controller"},
    {"persistentvolume-expander-controller"},
    /* The host judges its own nodes. */
    {"device-taint-eviction-controller", 33},
    {"node-ipam-controller"},
    {"node-lifecycle-controller"},
    {"taint-eviction-controller"},
    {"ttl-controller"},
    /* There is no cloud provider. */
    {"cloud-node-lifecycle-controller"},
    {"node-route-controller"},
    {"service-lb-controller"},
    /* Housekeeping. */
    {"certificatesigningrequest-cleaner-controller"},
    {"legacy-serviceaccount-token-cleaner-controller"},
    {"storage-version-migrator-controller"},
    {"storageversion-garbage-collector-controller"},
};

static const struct certs_arg certs_args[] = {
    {"cluster-signing-cert-file", TENANT_CA ".crt"},
    {"cluster-signing-key-file", TENANT_CA ".key"},
    {"root-ca-file", TENANT_CA ".crt"},
    {"service-account-private-key-file", "service-account.key"},
    {"tls-cert-file", "controller-manager-serving.pem"},
    {"tls-private-key-file", "controller-manager-serving.pem"},
};

static const char *kubeconfig_path(const struct tenant *tenant)
{
    return datadir_path(&tenant->dir, "run/controller-manager.kubeconfig");
}

static json_t *make_command(struct tenant *tenant)
{
    AUTO_BUF struct buf controllers = {0};
    json_t *command = json_array();

    for (size_t i = 0; i < COUNT(unwanted); i++)
        if (tenant->programs.version.minor >= unwanted[i].since)
            buf_printf(&controllers, ",-%s", unwanted[i].name);

    process_add_arg(command, "%s", tenant->programs.controller_manager);
    process_add_arg(command, "--controllers=*%s", buf_str(&controllers));
    process_add_arg(command, "--kubeconfig=%s", kubeconfig_path(tenant));
    process_add_arg(command, "--leader-elect=false");
    process_add_arg(command, "--use-service-account-credentials=true");
    process_add_arg(command, "--bind-address=127.0.0.1");
    process_add_arg(command, "--secure-port=%u",
                    address_port(&tenant->controller_manager->address));
    certs_add_args(tenant, command, certs_args, COUNT(certs_args));
    json_array_extend(command, js_copy(js_get(tenant->config, "controllerManager.extraArgs")));
    return command;
}

static struct kube_client *new_probe_client(struct tenant *tenant, struct err *err)
{
    return certs_new_client(tenant, "kube-controller-manager", &tenant->controller_manager->address,
                            NULL, 1, err);
}

static const char *remedy(struct tenant *tenant, const char *cause UNUSED)
{
    return js_len(tenant->config, "controllerManager.extraArgs")
               ? "check controllerManager.extraArgs in --config"
               : "check --kube-bin";
}

static const struct supervised program = {
    .name = "kube-controller-manager",
    .ready_path = "/healthz",
    .command = make_command,
    .new_probe_client = new_probe_client,
    .remedy = remedy,
};

static bool prepare(struct tenant *tenant, struct controller_manager *manager, struct err *err)
{
    manager->reservation = address_reserve(&manager->address, err);
    return manager->reservation >= 0 &&
           certs_write_child_kubeconfig(tenant, "controller-manager", kubeconfig_path(tenant), err);
}

void controller_manager_start(struct tenant *tenant, tenant_done done)
{
    struct err err;

    if (tenant->options.controllers != CONTROLLERS_UPSTREAM) {
        done(tenant);
        return;
    }

    struct controller_manager *manager = tenant->controller_manager =
        NEW(struct controller_manager);
    manager->supervisor = supervisor_new(tenant, &program);
    if (prepare(tenant, manager, &err))
        supervisor_start(manager->supervisor, done);
    else
        tenant_fail(tenant, "%s", err.text);
}

static void on_stopped(struct tenant *tenant)
{
    struct controller_manager *manager = tenant->controller_manager;
    tenant_done done = manager->done;

    supervisor_free(manager->supervisor);
    if (manager->reservation >= 0)
        close(manager->reservation);
    free(manager);
    tenant->controller_manager = NULL;
    done(tenant);
}

void controller_manager_stop(struct tenant *tenant, tenant_done done)
{
    struct controller_manager *manager = tenant->controller_manager;

    if (!manager) {
        done(tenant);
        return;
    }
    manager->done = done;
    supervisor_stop(manager->supervisor, on_stopped);
}
