#include "tenant/control/apiserver.h"

#include "base/clock.h"
#include "proc/process.h"
#include "tenant/ask.h"
#include "tenant/control/api_options.h"
#include "tenant/control/child_server.h"
#include "tenant/control/proxy_setup.h"
#include "tenant/egress/egress.h"
#include "tenant/lifecycle.h"
#include "tenant/network/gate.h"
#include "tenant/pki/certs.h"
#include "tenant/state/storage.h"

#define ACCOUNT_POLL_INTERVAL (SECOND / 20)
/* The administrator may have turned its controller off, so this wait is no failure. */
#define ACCOUNT_WAIT_LIMIT MINUTE

static const char *const fixed_args[] = {
    "--allow-privileged=true",
    "--endpoint-reconciler-type=none",
    /* For nodes/proxy the API server looks a name up itself, and few nodes' names resolve. */
    "--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",
    "--requestheader-allowed-names=front-proxy-client",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-username-headers=X-Remote-User",
    /* Without it, open watches hold up a stop for a minute. */
    "--shutdown-watch-termination-grace-period=1s",
};

static const struct certs_arg certs_args[] = {
    {"proxy-client-cert-file", "front-proxy-client.pem"},
    {"proxy-client-key-file", "front-proxy-client.pem"},
    {"requestheader-client-ca-file", FRONT_PROXY_CA ".crt"},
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
        {"kubelet-client-certificate", client},
        {"kubelet-client-key", client},
    };

    if (is_private) {
        process_add_arg(command, "--authorization-mode=Node,RBAC");
        process_add_arg(command, "--enable-admission-plugins=NodeRestriction");
        process_add_arg(command, "--enable-bootstrap-token-auth=true");
    } else {
        process_add_arg(command, "--authorization-mode=RBAC");
        /* Node ports are the host's, and so is the judging of them. */
        process_add_arg(command, "--service-node-port-range=1-65535");
    }
    certs_add_args(tenant, command, files, COUNT(files));
    process_add_arg(command, "--kubelet-certificate-authority=%s",
                    is_private ? datadir_path(&tenant->dir, TRUSTED_NODE_CAS)
                               : certs_path(tenant, PRIVATE_CA ".crt"));
}

static json_t *make_command(struct tenant *tenant)
{
    const char *issuer = api_options_issuer(tenant);
    const char *advertised = tenant->options.advertise_address;
    json_t *command = COMMAND(tenant->programs.apiserver);

    for (size_t i = 0; i < COUNT(fixed_args); i++)
        process_add_arg(command, "%s", fixed_args[i]);
    certs_add_args(tenant, command, certs_args, COUNT(certs_args));
    process_add_arg(command, "--client-ca-file=%s", datadir_path(&tenant->dir, TRUSTED_CLIENT_CAS));
    process_add_arg(command, "--service-account-key-file=%s",
                    datadir_path(&tenant->dir, TRUSTED_ACCOUNT_KEYS));
    add_mode_args(tenant, command);
    storage_add_args(tenant, command);
    api_options_add_args(tenant, command);
    if (proxy_setup_proxy(tenant) && tenant->programs.version.minor >= CERTIFICATE_UID_SINCE)
        process_add_arg(command, "--requestheader-uid-headers=X-Remote-Uid");
    process_add_arg(command, "--egress-selector-config-file=%s", egress_config_path(tenant));
    process_add_arg(command, "--advertise-address=%s", advertised ? advertised : "127.0.0.1");
    process_add_arg(command, "--service-cluster-ip-range=%s", tenant->service_range);
    process_add_arg(command, "--service-account-issuer=%s", issuer);
    process_add_arg(command, "--service-account-jwks-uri=%s/openid/v1/jwks", issuer);
    return command;
}

struct kube_client *apiserver_new_client(struct tenant *tenant, unsigned max_in_flight,
                                         struct err *err)
{
    return certs_new_client(tenant, "tenant", child_server_address(tenant->apiserver), SUBLET_LEAF,
                            max_in_flight, err);
}

bool apiserver_prepare(struct tenant *tenant, struct err *err)
{
    static const struct child_program program = {"kube-apiserver", "apiServer.extraArgs",
                                                 make_command, .is_apiserver = true,
                                                 apiserver_update_gate};

    tenant->apiserver = child_server_new(tenant, &program, err);
    return tenant->apiserver != NULL;
}

void apiserver_free(struct tenant *tenant)
{
    child_server_free(&tenant->apiserver);
}

static bool await_ready(struct tenant *tenant)
{
    while (!child_server_is_ready(tenant->apiserver) && !tenant->stopping)
        lifecycle_wait(tenant);
    return true;
}

/* Only the proxy can keep clients from seeing a health check fail. */
bool apiserver_start(struct tenant *tenant, struct err *err UNUSED)
{
    return child_server_start(tenant->apiserver) &&
           (proxy_setup_proxy(tenant) || await_ready(tenant));
}

bool apiserver_await_defaults(struct tenant *tenant, struct err *err UNUSED)
{
    return await_ready(tenant);
}

void apiserver_stop(struct tenant *tenant)
{
    child_server_stop(tenant->apiserver);
}

bool apiserver_await_default_account(struct tenant *tenant, struct err *err)
{
    const struct kube_request get = {.path = "/api/v1/namespaces/default/serviceaccounts/default"};
    struct kube_client *client = certs_new_client(
        tenant, "tenant", child_server_address(tenant->apiserver), ADMIN_LEAF, 1, err);
    int64_t deadline = clock_monotonic() + ACCOUNT_WAIT_LIMIT;

    if (!client)
        return false;
    while (!tenant->stopping && clock_monotonic() <= deadline) {
        SCRATCH;
        struct kube_reply reply = ask_finish(ask_start(tenant, client, get));

        if (kube_ok(&reply))
            break;
        lifecycle_wait_for(tenant, NULL, ACCOUNT_POLL_INTERVAL);
    }
    kube_client_free(client);
    return true;
}

bool apiserver_is_serving(const struct tenant *tenant)
{
    return tenant->started && child_server_is_usable(tenant->apiserver);
}

void apiserver_update_gate(struct tenant *tenant)
{
    if (proxy_setup_proxy(tenant))
        proxy_hold_health_checks(proxy_setup_proxy(tenant),
                                 !child_server_is_ready(tenant->apiserver));
    if (tenant->gate)
        gate_set_target(tenant->gate, apiserver_is_serving(tenant)
                                          ? child_server_address(tenant->apiserver)
                                          : NULL);
}
