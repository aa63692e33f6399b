#include "cli/admin.h"

#include "admin/rollout.h"
#include "base/yaml.h"
#include "contract/pod_contract.h"
#include "spec/objects.h"

#include <string.h>

enum {
    MAX_IN_FLIGHT = 8
};

static const char *pem_at(const json_t *kubeconfig, const char *pattern)
{
    const char *pem =
        text_unbase64(js_str(json_array_get(js_select(kubeconfig, pattern), 0), ""), NULL);

    return pem ? pem : "";
}

static bool read_credentials(struct admin *admin, struct err *err)
{
    const struct tenant_lookup *found = &admin->found;
    const json_t *secret =
        session_get(&admin->host, &RES_SECRETS, found->namespace, POD_ADMIN_SECRET, err);
    const char *text = text_unbase64(js_str(secret, "data." POD_ADMIN_SECRET), NULL);
    struct yaml_tree tree;

    if (!secret && err->kind != ERR_NOT_FOUND)
        return false;

    const json_t *kubeconfig =
        text && yaml_parse(&tree, text, strlen(text), err) ? tree.root : NULL;
    admin->ca_pem = pem_at(kubeconfig, "clusters[].cluster.certificate-authority-data");
    admin->cert_pem = pem_at(kubeconfig, "users[].user.client-certificate-data");
    admin->key_pem = pem_at(kubeconfig, "users[].user.client-key-data");
    return (*admin->ca_pem && *admin->cert_pem && *admin->key_pem) ||
           err_set(err, ERR_FAILED,
                   "tenant %s has not published its Secret " POD_ADMIN_SECRET
                   "; see kubectl -n %s logs " OWN_POD,
                   found->name, found->namespace);
}

bool admin_find(struct admin *admin, const char *name, struct err *err)
{
    struct tenant_lookup *found = &admin->found;

    if (!tenant_lookup_require(&admin->host, name, found, err))
        return false;
    if (js_bool(found->settings, "paused"))
        return err_set(err, ERR_FAILED, "tenant %s is paused; run sublet resume %s%s", found->name,
                       found->name, tenant_lookup_flag(found));
    return rollout_await(&admin->host, found, false, err) && read_credentials(admin, err);
}

bool admin_forward(struct admin *admin, struct address *local, struct err *err)
{
    const char *pod =
        key_join(admin->found.namespace, tenant_lookup_pod(&admin->host, &admin->found));

    admin->forwarder = forwarder_new(admin->host.client, pod, POD_API_PORT, local, err);
    admin->route = (struct route){scratch_printf("https://%s", address_text(local))};
    return admin->forwarder != NULL;
}

bool admin_reach(struct admin *admin, struct err *err)
{
    const struct poll poll = session_poll(&admin->host);
    struct kubeconfig config = {
        .server = admin->route.server,
        .tls_server_name = admin->route.tls_name,
        .ca_pem = admin->ca_pem,
        .cert_pem = admin->cert_pem,
        .key_pem = admin->key_pem,
    };

    admin->tenant = (struct session){
        .client = kube_client_new("tenant", &config, MAX_IN_FLIGHT, err), .peer = "tenant"};
    if (!admin->tenant.client)
        return false;
    while (!session_send(&admin->tenant, (struct kube_request){.path = "/version"}, err)) {
        if (!admin->forwarder)
            return err_set(err, err->kind, "%s; try --port-forward", err->text);
        if (forwarder_failure(admin->forwarder))
            return err_set(err, ERR_FAILED, "port-forward to tenant %s: %s", admin->found.name,
                           forwarder_failure(admin->forwarder));
        if (err->kind != ERR_RETRY || !session_pause(&poll))
            return false;
    }
    return true;
}

void admin_close(struct admin *admin)
{
    session_close(&admin->tenant);
    forwarder_free(admin->forwarder);
    session_close(&admin->host);
}
