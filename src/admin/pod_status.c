#include "admin/pod_status.h"

#include "admin/tenant_lookup.h"
#include "contract/pod_contract.h"
#include "kube/streams/forwarder.h"

static json_t *ask_at(const struct address *local, struct err *err)
{
    struct kubeconfig config = {.server = scratch_printf("http://%s", address_text(local))};
    AUTO_SESSION struct session tenant = {.client = kube_client_new("tenant", &config, 1, err),
                                          .peer = "tenant"};

    return tenant.client ? session_send(&tenant, (struct kube_request){.path = "/status"}, err)
                         : NULL;
}

json_t *pod_status_ask(struct session *host, const char *name, struct err *err)
{
    struct tenant_lookup found;
    struct address local;

    if (!tenant_lookup_require(host, name, &found, err))
        return NULL;
    if (js_bool(found.settings, "paused"))
        return json_pack("{ss s[]}", "state", "paused", "clients");
    address_from_ip(&local, "127.0.0.1", 0);

    struct forwarder *forwarder =
        forwarder_new(host->client, key_join(found.namespace, tenant_lookup_pod(host, &found)),
                      POD_HEALTH_PORT, &local, err);
    if (!forwarder)
        return NULL;

    json_t *status = ask_at(&local, err);
    if (!status && forwarder_failure(forwarder))
        err_set(err, ERR_FAILED, "port-forward to tenant %s: %s", name,
                forwarder_failure(forwarder));
    else if (!status)
        err_wrap(err, "ask the pod of tenant %s", name);
    forwarder_free(forwarder);
    return status;
}
