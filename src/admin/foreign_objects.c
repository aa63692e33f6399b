#include "admin/lifecycle.h"

#include "contract/own_objects.h"
#include "contract/pod_contract.h"
#include "kube/api_resources.h"
#include "kube/well_known.h"

/* Nobody keeps anything there, so what has a namesake in it was put in every namespace. */
#define UNUSED_NAMESPACE KUBE_NODE_LEASE
/* What Kubernetes, OpenShift and Istio put there, though some of them spare that namespace. */
#define IN_EVERY_NAMESPACE                                                                         \
    "ConfigMap/kube-root-ca.crt ServiceAccount/default ConfigMap/openshift-service-ca.crt "        \
    "ServiceAccount/builder ServiceAccount/deployer RoleBinding/system:deployers "                 \
    "RoleBinding/system:image-builders RoleBinding/system:image-pullers "                          \
    "ConfigMap/istio-ca-root-cert ConfigMap/istio-ca-crl"

enum {
    MAX_NAMED = 5
};

/* Of a kind, or of an owner reference. */
static const char *kind_id(const json_t *typed)
{
    return key_join(key_namespace(js_str(typed, "apiVersion")), js_str(typed, "kind"));
}

/* Those that a namespace can hold, by `kind_id`. NULL until all groups have answered. */
static json_t *find_kinds(struct host_survey *survey)
{
    json_t *served = json_array(), *kinds = json_object();

    JS_EACH (version, kinds_versions(host_survey_get(survey, "/apis"))) {
        const char *name = js_str(version, "");

        /* These store nothing, and are often down. */
        if (!text_ends(key_namespace(name), "metrics.k8s.io"))
            kinds_add(served, name, host_survey_get(survey, resource_group_path(name)));
    }
    JS_EACH (kind, served)
        if (js_bool(kind, "namespaced") && js_contains(kind, "verbs", "delete") &&
            !js_is(kind, "kind", "Event"))
            json_object_set(kinds, kind_id(kind), kind);
    return json_array_size(survey->questions) ? NULL : kinds;
}

static bool is_tenants(const json_t *object, const char *tenant)
{
    const char *labels = LABEL_TENANT " " LABEL_CONTROL_PLANE " " LABEL_KEYS_OF;
    const char *name = obj_name(object);

    for (const char *label; (label = text_next(&labels, ' '));)
        if (text_eq(obj_label(object, label), tenant))
            return true;
    if (js_is(object, "kind", "Lease"))
        return text_starts(scratch_printf("%s.", name), scratch_printf("sublet.%s.", tenant));
    /* cert-manager gives the Secret that it issues for a copy no owner. */
    if (js_is(object, "kind", "Secret"))
        return names_looks_like_host(name) &&
               obj_annotation(object, "cert-manager.io/certificate-name");
    return js_is(object, "kind", "Pod") && text_eq(name, OWN_HOLDER);
}

static bool is_hosts(const json_t *object)
{
    const char *account = obj_annotation(object, "kubernetes.io/service-account.name");

    return text_among(key_join(js_str(object, "kind"), obj_name(object)), IN_EVERY_NAMESPACE) ||
           (js_is(object, "kind", "Secret") && account &&
            text_starts(obj_name(object), scratch_printf("%s-token-", account)));
}

/* Then it goes or stays with its owners, which are judged by themselves. */
static bool has_only_owners_here(const json_t *object, const json_t *kinds)
{
    const json_t *owners = js_get(object, "metadata.ownerReferences");

    JS_EACH (owner, owners)
        if (!json_object_get(kinds, kind_id(owner)) &&
            !(js_is(owner, "kind", "Namespace") && js_is(owner, "name", obj_namespace(object))))
            return false;
    return json_array_size(owners) > 0;
}

/* Each as "Kind NAME". */
static json_t *find_others(struct host_survey *survey, const char *tenant, const char *namespace)
{
    const json_t *kinds = find_kinds(survey);
    json_t *others = json_array();

    JS_EACH_KEY (id, kind, kinds) {
        const struct resource resource = kinds_resource(kind);

        JS_EACH (object, host_survey_read(survey, &resource, namespace, .list.metadata_only = true))
            if (!is_tenants(object, tenant) && !is_hosts(object) &&
                !has_only_owners_here(object, kinds) &&
                !js_find(host_survey_read(survey, &resource, UNUSED_NAMESPACE,
                                          .list.metadata_only = true),
                         "metadata.name", obj_name(object)))
                json_array_append(others, json_pack("s++", resource.kind, " ", obj_name(object)));
    }
    js_sort_by(others, "");
    return others;
}

const char *foreign_objects_objection(struct host_survey *survey, const char *tenant,
                                      const char *namespace)
{
    json_t *others = find_others(survey, tenant, namespace);
    size_t count = json_array_size(others);

    if (!count)
        return survey->failure ? scratch_printf("it may hold others' objects; %s", survey->failure)
                               : NULL;
    while (json_array_size(others) > MAX_NAMED)
        json_array_remove(others, json_array_size(others) - 1);
    return scratch_printf("it holds what is not the tenant's: %s%s", js_join(others, ", "),
                          count > MAX_NAMED ? scratch_printf(" and %zu more", count - MAX_NAMED)
                                            : "");
}
