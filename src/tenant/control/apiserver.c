#include "tenant/control/apiserver.h"

#include "proc/process.h"
#include "tenant/control/api_options.h"
#include "tenant/control/child_server.h"
#include "tenant/egress/egress.h"
#include "tenant/network/gate.h"
#include "tenant/pki/certs.h"
#include "tenant/state/storage.h"

#include <string.h>
#include <unistd.h>

struct apiserver {
    struct address address;
    int reservation;
    struct child_server *server;
};

static const char *const fixed_args[] = {
    "--allow-privileged=true",
    "--bind-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--requestheader-allowed-names=front-proxy-client",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-username-headers=X-Remote-User",
    /* Without it, open watches hold up a stop for a minute. */
    "--shutdown-watch-termination-grace-period=1s",
};

static const char *const hosted_args[] = {
    "--authorization-mode=RBAC",
    "--kubelet-preferred-address-types=Hostname",
    /* Node ports are the host's, and so is the judging of them. */
    "--service-node-port-range=1-65535",
    NULL,
};

static const char *const private_args[] = {
    "--authorization-mode=Node,RBAC",
    "--enable-admission-plugins=NodeRestriction",
    "--enable-bootstrap-token-auth=true",
    "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
    NULL,
};

static const struct certs_arg certs_args[] = {
    {"client-ca-file", TENANT_CA ".crt"},
    {"proxy-client-cert-file", "front-proxy-client.pem"},
    {"proxy-client-key-file", "front-proxy-client.pem"},
    {"requestheader-client-ca-file", FRONT_PROXY_CA ".crt"},
    {"service-account-key-file", "service-account.key"},
    {"service-account-signing-key-file", "service-account.key"},
    {"tls-cert-file", "apiserver.pem"},
    {"tls-private-key-file", "apiserver.pem"},
};

/* A hosted tenant's only kubelet is sublet. */
static void add_mode_args(const struct tenant *tenant, json_t *command)
{
    bool is_private = tenant->options.mode == MODE_PRIVATE;
    const char *client = is_private ? "node-client.pem" : "kubelet-client.pem";
    const struct certs_arg files[] = {
        {"kubelet-certificate-authority", is_private ? NODE_CA ".crt" : PRIVATE_CA ".crt"},
        {"kubelet-client-certificate", client},
        {"kubelet-client-key", client},
    };

    for (const char *const *arg = is_private ? private_args : hosted_args; *arg; arg++)
        process_add_arg(command, "%s", *arg);
    certs_add_args(tenant, command, files, COUNT(files));
}

static json_t *make_command(void *arg)
{
    struct tenant *tenant = arg;
    const char *issuer = scratch_printf("https://kubernetes.default.svc.%s", tenant->dns_zone);
    const char *advertised = tenant->options.advertise_address;
    json_t *command = json_array();

    process_add_arg(command, "%s", tenant->programs.apiserver);
    for (size_t i = 0; i < COUNT(fixed_args); i++)
        process_add_arg(command, "%s", fixed_args[i]);
    certs_add_args(tenant, command, certs_args, COUNT(certs_args));
    add_mode_args(tenant, command);
    storage_add_args(tenant, command);
    api_options_add_args(tenant, command);
    process_add_arg(command, "--egress-selector-config-file=%s", egress_config_path(tenant));
    process_add_arg(command, "--secure-port=%u", address_port(apiserver_address(tenant)));
    process_add_arg(command, "--advertise-address=%s", advertised ? advertised : "127.0.0.1");
    process_add_arg(command, "--service-cluster-ip-range=%s", tenant->service_range);
    process_add_arg(command, "--service-account-issuer=%s", issuer);
    process_add_arg(command, "--service-account-jwks-uri=%s/openid/v1/jwks", issuer);
    json_array_extend(command, js_copy(js_get(tenant->config, "apiServer.extraArgs")));
    return command;
}

struct kube_client *apiserver_new_client(struct tenant *tenant, unsigned max_in_flight,
                                         struct err *err)
{
    return certs_new_client(tenant, "tenant", apiserver_address(tenant), "sublet", max_in_flight,
                            err);
}

static struct kube_client *new_probe_client(void *tenant, struct err *err)
{
    return apiserver_new_client(tenant, 1, err);
}

static const char *remedy(void *arg, const char *cause)
{
    const struct tenant *tenant = arg;

    if (tenant->options.etcd_servers &&
        (strstr(cause, "context deadline exceeded") || strstr(cause, "etcd")))
        return "check that etcd answers at --etcd-servers";
    return js_len(tenant->config, "apiServer.extraArgs")
               ? "check apiServer.extraArgs in --config"
               : "check --kube-bin, and --etcd-servers if given";
}

static const struct child_program program = {
    .name = "kube-apiserver",
    .ready_path = "/readyz",
    .command = make_command,
    .new_probe_client = new_probe_client,
    .remedy = remedy,
    .on_change = apiserver_update_gate,
};

bool apiserver_prepare(struct tenant *tenant, struct err *err)
{
    struct apiserver *apiserver = tenant->apiserver = NEW(struct apiserver);

    apiserver->server = child_server_new(tenant, &program, tenant);
    apiserver->reservation = address_reserve(&apiserver->address, err);
    return apiserver->reservation >= 0;
}

void apiserver_free(struct tenant *tenant)
{
    child_server_free(tenant->apiserver->server);
    if (tenant->apiserver->reservation >= 0)
        close(tenant->apiserver->reservation);
    free(tenant->apiserver);
    tenant->apiserver = NULL;
}

void apiserver_start(struct tenant *tenant, tenant_done on_ready)
{
    child_server_start(tenant->apiserver->server, on_ready);
}

void apiserver_stop(struct tenant *tenant, tenant_done on_stopped)
{
    child_server_stop(tenant->apiserver->server, on_stopped);
}

bool apiserver_is_ready(const struct tenant *tenant)
{
    return tenant->apiserver && child_server_is_ready(tenant->apiserver->server);
}

const struct address *apiserver_address(const struct tenant *tenant)
{
    return &tenant->apiserver->address;
}

bool apiserver_is_serving(const struct tenant *tenant)
{
    return tenant->started && apiserver_is_ready(tenant);
}

void apiserver_update_gate(struct tenant *tenant)
{
    if (tenant->gate)
        gate_set_target(tenant->gate,
                        apiserver_is_serving(tenant) ? apiserver_address(tenant) : NULL);
}
