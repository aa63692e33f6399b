#include "admin/role_token.h"

#include "base/clock.h"
#include "contract/access.h"
#include "kube/well_known.h"
#include "spec/objects.h"

static bool check_exists(struct session *tenant, const struct resource *resource, const char *name,
                         struct err *err)
{
    json_t *object;

    return session_find(tenant, resource, NULL, name, &object, err) &&
           (object || err_set(err, ERR_NOT_FOUND, "the tenant has no %s \"%s\"; see kubectl get %s",
                              resource->kind, text_cut(name, 200), resource->plural));
}

static bool ensure(struct session *tenant, const struct resource *resource, json_t *object,
                   struct err *err)
{
    json_t *stored;

    obj_set_label(object, ROLE_ACCOUNTS_LABEL, ROLE_ACCOUNTS_MANAGER);
    return session_find(tenant, resource, obj_namespace(object), obj_name(object), &stored, err) &&
           (stored || session_create(tenant, resource, object, err) ||
            tenant->status == STATUS_CONFLICT);
}

static bool bind_account(struct session *tenant, const struct role_request *request,
                         const char *account, struct err *err)
{
    const struct resource *kind =
        request->namespace ? &RES_ROLE_BINDINGS : &RES_CLUSTER_ROLE_BINDINGS;
    json_t *binding = obj_new(kind, request->namespace, account);

    js_set(binding, "roleRef",
           json_pack("{ss ss so}", "apiGroup", RBAC_GROUP, "kind", "ClusterRole", "name",
                     js_string(request->role)));
    js_set(binding, "subjects",
           json_pack("[{ss ss ss}]", "kind", "ServiceAccount", "namespace", ROLE_ACCOUNTS_NAMESPACE,
                     "name", account));
    return ensure(tenant, &RES_SERVICE_ACCOUNTS,
                  obj_new(&RES_SERVICE_ACCOUNTS, ROLE_ACCOUNTS_NAMESPACE, account), err) &&
           ensure(tenant, kind, binding, err);
}

json_t *role_token_request(struct session *tenant, const struct role_request *request,
                           struct err *err)
{
    const char *account =
        names_generated("", request->namespace ? request->namespace : "", request->role, "connect");
    json_t *body =
        json_pack("{ss ss s{sI}}", "apiVersion", "authentication.k8s.io/v1", "kind", "TokenRequest",
                  "spec", "expirationSeconds", (json_int_t)(request->lifetime / SECOND));

    if (!check_exists(tenant, &RES_CLUSTER_ROLES, request->role, err) ||
        (request->namespace && !check_exists(tenant, &RES_NAMESPACES, request->namespace, err)) ||
        !bind_account(tenant, request, account, err))
        return NULL;

    const json_t *reply = session_send(
        tenant,
        (struct kube_request){
            .method = "POST",
            .path = resource_path(&RES_SERVICE_ACCOUNTS, ROLE_ACCOUNTS_NAMESPACE, account, "token"),
            .body = js_dump(body)},
        err);
    if (!reply)
        return NULL;
    session_progress("the credentials last until %s, or until the tenant's "
                     "ServiceAccount " ROLE_ACCOUNTS_NAMESPACE "/%s is deleted",
                     js_str(reply, "status.expirationTimestamp"), account);
    return json_pack("{ss}", "token", js_str(reply, "status.token"));
}
