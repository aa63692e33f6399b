#include "tenant/control/controller_manager.h"

#include "config/config.h"
#include "proc/process.h"
#include "tenant/control/component.h"
#include "tenant/pki/certs.h"

#include <inttypes.h>

/* Naming a controller that its version lacks stops the program, hence the minor versions. */
static const struct {
    const char *name;
    enum tenant_mode unwanted_in;
    int since;
} unwanted[] = {
    /* The host binds, attaches and grows volumes. */
    {"persistentvolume-attach-detach-controller", MODE_HOSTED},
    {"persistentvolume-binder-controller", MODE_HOSTED},
    {"persistentvolume-expander-controller", MODE_HOSTED},
    /* The host judges its own nodes. */
    {"device-taint-eviction-controller", MODE_HOSTED, 33},
    {"node-ipam-controller", MODE_HOSTED},
    {"node-lifecycle-controller", MODE_HOSTED},
    {"taint-eviction-controller", MODE_HOSTED},
    {"ttl-controller", MODE_HOSTED},
    /* There is no cloud provider. */
    {"cloud-node-lifecycle-controller"},
    {"node-route-controller"},
    {"service-lb-controller"},
    /* Housekeeping. */
    {"certificatesigningrequest-cleaner-controller", MODE_HOSTED},
    {"legacy-serviceaccount-token-cleaner-controller"},
    {"storage-version-migrator-controller"},
    {"storageversion-garbage-collector-controller"},
};

static const struct certs_arg certs_args[] = {
    {"root-ca-file", TENANT_CA ".crt"},
    {"service-account-private-key-file", "service-account.key"},
};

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

static json_t *make_command(struct tenant *tenant)
{
    bool is_private = tenant->options.mode == MODE_PRIVATE;
    AUTO_BUF struct buf controllers = {0};
    json_t *command = json_array();

    for (size_t i = 0; i < COUNT(unwanted); i++)
        if (tenant_is_in_mode(tenant, unwanted[i].unwanted_in) &&
            tenant->programs.version.minor >= unwanted[i].since)
            buf_printf(&controllers, ",-%s", unwanted[i].name);

    process_add_arg(command, "%s", tenant->programs.controller_manager);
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

bool controller_manager_prepare(struct tenant *tenant, struct err *err)
{
    static const struct component_kind kind = {"controller-manager", "controllerManager.extraArgs",
                                               make_command};

    return tenant->options.controllers != CONTROLLERS_UPSTREAM ||
           component_new(&tenant->controller_manager, &kind, tenant, err);
}

void controller_manager_free(struct tenant *tenant)
{
    component_free(tenant->controller_manager);
    tenant->controller_manager = NULL;
}

void controller_manager_start(struct tenant *tenant, tenant_done done)
{
    component_start(tenant->controller_manager, tenant, done);
}

void controller_manager_stop(struct tenant *tenant, tenant_done done)
{
    component_stop(tenant->controller_manager, tenant, done);
}
