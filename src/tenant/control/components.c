#include "tenant/control/components.h"

#include "config/config.h"
#include "proc/process.h"
#include "tenant/control/child_server.h"
#include "tenant/pki/certs.h"

#include <inttypes.h>

/* Naming a controller that its version lacks stops the program, hence the minor versions. */
static const struct {
    const char *name;
    bool if_hosted;
    int since;
} unwanted[] = {
    /* The host binds, attaches and grows volumes. */
    {"persistentvolume-attach-detach-controller", .if_hosted = true},
    {"persistentvolume-binder-controller", .if_hosted = true},
    {"persistentvolume-expander-controller", .if_hosted = true},
    /* The host judges its own nodes. */
    {"device-taint-eviction-controller", .if_hosted = true, 33},
    {"node-ipam-controller", .if_hosted = true},
    {"node-lifecycle-controller", .if_hosted = true},
    {"taint-eviction-controller", .if_hosted = true},
    {"ttl-controller", .if_hosted = true},
    /* There is no cloud provider. */
    {"cloud-node-lifecycle-controller"},
    {"node-route-controller"},
    {"service-lb-controller"},
    /* Housekeeping. */
    {"storageversion-garbage-collector-controller"},
};

static const struct certs_arg certs_args[] = {
    {"root-ca-file", TENANT_CA ".crt"},
    {"service-account-private-key-file", "service-account.key"},
};

static const char *kubeconfig_path(const struct tenant *tenant, const char *leaf)
{
    return datadir_path(&tenant->dir, scratch_printf("run/%s.kubeconfig", leaf));
}

/* Its certificates are LEAF and LEAF-serving. */
static json_t *new_command(const struct tenant *tenant, const char *program, const char *leaf)
{
    const char *serving = certs_path(tenant, scratch_printf("%s-serving.pem", leaf));
    json_t *command = COMMAND(program);

    process_add_arg(command, "--kubeconfig=%s", kubeconfig_path(tenant, leaf));
    process_add_arg(command, "--leader-elect=%s", tenant->options.replicated ? "true" : "false");
    process_add_arg(command, "--tls-cert-file=%s", serving);
    process_add_arg(command, "--tls-private-key-file=%s", serving);
    return command;
}

static void add_signer(const struct tenant *tenant, json_t *command, const char *signer,
                       const char *authority)
{
    const char *path = certs_path(tenant, authority);

    process_add_arg(command, "--cluster-signing-%s-cert-file=%s.crt", signer, path);
    process_add_arg(command, "--cluster-signing-%s-key-file=%s.key", signer, path);
}

static void add_node_args(const struct tenant *tenant, json_t *command)
{
    process_add_arg(command, "--allocate-node-cidrs=true");
    process_add_arg(command, "--cluster-cidr=%s", js_str(tenant->config, "privateNodes.podRange"));
    process_add_arg(command, "--node-cidr-mask-size=%" PRId64,
                    js_int(tenant->config, "privateNodes.nodePrefix"));
    process_add_arg(command, "--node-monitor-grace-period=%" PRId64 "ms",
                    config_duration(tenant->config, "privateNodes.silenceLimit"));
}

static json_t *controller_manager_command(struct tenant *tenant)
{
    bool is_private = tenant->options.mode == MODE_PRIVATE;
    AUTO_BUF struct buf controllers = {0};
    json_t *command =
        new_command(tenant, tenant->programs.controller_manager, "controller-manager");

    for (size_t i = 0; i < COUNT(unwanted); i++)
        if ((!is_private || !unwanted[i].if_hosted) &&
            tenant->programs.version.minor >= unwanted[i].since)
            buf_printf(&controllers, ",-%s", unwanted[i].name);

    process_add_arg(command, "--controllers=*%s%s", buf_str(&controllers),
                    is_private ? ",bootstrap-signer-controller,token-cleaner-controller" : "");
    process_add_arg(command, "--use-service-account-credentials=true");
    certs_add_args(tenant, command, certs_args, COUNT(certs_args));
    add_signer(tenant, command, "kube-apiserver-client", TENANT_CA);
    add_signer(tenant, command, "kubelet-client", TENANT_CA);
    add_signer(tenant, command, "legacy-unknown", TENANT_CA);
    add_signer(tenant, command, "kubelet-serving", is_private ? NODE_CA : TENANT_CA);
    if (is_private)
        add_node_args(tenant, command);
    return command;
}

static json_t *scheduler_command(struct tenant *tenant)
{
    return new_command(tenant, tenant->programs.scheduler, "scheduler");
}

static bool prepare(struct tenant *tenant, struct child_server **server,
                    const struct child_program *program, const char *leaf, struct err *err)
{
    *server = child_server_new(tenant, program, err);
    return *server && certs_write_child_kubeconfig(tenant, child_server_address(tenant->apiserver),
                                                   leaf, kubeconfig_path(tenant, leaf), err);
}

bool controller_manager_start(struct tenant *tenant, struct err *err)
{
    static const struct child_program program = {
        "kube-controller-manager", "controllerManager.extraArgs", controller_manager_command};

    return prepare(tenant, &tenant->controller_manager, &program, "controller-manager", err) &&
           child_server_start(tenant->controller_manager);
}

void controller_manager_stop(struct tenant *tenant)
{
    child_server_free(&tenant->controller_manager);
}

bool scheduler_is_wanted(const struct tenant *tenant)
{
    return tenant->options.mode == MODE_PRIVATE || js_bool(tenant->config, "scheduler.enabled");
}

bool scheduler_prepare(struct tenant *tenant, struct err *err)
{
    static const struct child_program program = {"kube-scheduler", "scheduler.extraArgs",
                                                 scheduler_command};

    return !scheduler_is_wanted(tenant) ||
           prepare(tenant, &tenant->scheduler, &program, "scheduler", err);
}

void scheduler_free(struct tenant *tenant)
{
    child_server_free(&tenant->scheduler);
}

bool scheduler_start(struct tenant *tenant, struct err *err UNUSED)
{
    return !tenant->scheduler || child_server_start(tenant->scheduler);
}

void scheduler_stop(struct tenant *tenant)
{
    if (tenant->scheduler)
        child_server_stop(tenant->scheduler);
}
