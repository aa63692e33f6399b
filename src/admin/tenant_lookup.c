#include "admin/tenant_lookup.h"

#include "contract/pod_contract.h"
#include "model/pod.h"
#include "spec/objects.h"

#define HELM_RELEASE "meta.helm.sh/release-name"

const char *tenant_lookup_usual_namespace(const char *name)
{
    return scratch_printf("sublet-%s", name);
}

static bool take(struct tenant_lookup *found, const json_t *config_maps, struct err *err)
{
    JS_EACH (config_map, config_maps) {
        if (!text_among(obj_name(config_map), OWN_NAME " " OWN_VOLUMES))
            continue;
        if ((found->config_map || found->has_volumes) &&
            !text_eq(found->namespace, obj_namespace(config_map)))
            return err_set(err, ERR_INVALID,
                           "namespaces %s and %s each have a tenant %s; choose one with -n",
                           found->namespace, obj_namespace(config_map), found->name);
        found->namespace = obj_namespace(config_map);
        if (text_eq(obj_name(config_map), OWN_NAME))
            found->config_map = config_map;
        else
            found->has_volumes = true;
    }
    found->settings = objects_settings(found->config_map);
    return true;
}

static bool search(struct session *session, const char *label, const char *name,
                   struct tenant_lookup *found, struct err *err)
{
    const char *home =
        session->namespace ? session->namespace : tenant_lookup_usual_namespace(name);
    const char *places[] = {home, session->context_namespace, NULL};
    const struct session_query query = {.labels = scratch_printf("%s=%s", label, name)};

    *found = (struct tenant_lookup){.name = name, .namespace = home};
    if (!settings_check_name(name, err))
        return false;
    for (size_t i = 0; i < (session->namespace ? 1 : COUNT(places)); i++) {
        const json_t *config_maps = session_list(session, &RES_CONFIG_MAPS, places[i], query, err);

        if (!config_maps && (session->namespace || session->status != STATUS_FORBIDDEN))
            return false;
        if (!take(found, config_maps, err))
            return false;
        if (found->config_map || found->has_volumes)
            break;
    }
    return true;
}

bool tenant_lookup_search(struct session *session, const char *name, struct tenant_lookup *found,
                          struct err *err)
{
    if (!search(session, OBJECTS_SELECTOR, name, found, err))
        return false;
    if (found->config_map || found->has_volumes)
        return true;
    if (!search(session, OBJECTS_SELECTOR "," LABEL_TAKEN_BY, name, found, err))
        return false;
    if (found->config_map)
        found->name = obj_label(found->config_map, LABEL_TENANT);
    return true;
}

bool tenant_lookup_not_found(const struct tenant_lookup *found, struct err *err)
{
    if (found->has_volumes)
        return err_set(err, ERR_NOT_FOUND,
                       "tenant %s was deleted, and its state retained; to bring it back, run: "
                       "sublet create %s%s",
                       found->name, found->name, tenant_lookup_flag(found));
    return err_set(err, ERR_NOT_FOUND,
                   "there is no tenant %s in namespace %s; see sublet list, or name its namespace "
                   "with -n",
                   found->name, found->namespace);
}

bool tenant_lookup_check_settings(const struct tenant_lookup *found, struct err *err)
{
    return found->settings || err_set(err, ERR_INVALID,
                                      "the settings of tenant %s, in ConfigMap %s/" OWN_NAME
                                      ", are damaged or from a newer sublet; upgrade sublet",
                                      found->name, found->namespace);
}

bool tenant_lookup_read(struct session *session, const char *name, struct tenant_lookup *found,
                        struct err *err)
{
    return tenant_lookup_search(session, name, found, err) &&
           (!found->config_map || tenant_lookup_check_settings(found, err));
}

bool tenant_lookup_require(struct session *session, const char *name, struct tenant_lookup *found,
                           struct err *err)
{
    return tenant_lookup_read(session, name, found, err) &&
           (found->config_map || tenant_lookup_not_found(found, err));
}

const char *tenant_lookup_owner(const json_t *config_map)
{
    if (obj_annotation(config_map, ANNOTATION_VIRTUAL_CLUSTER))
        return "manager";
    return obj_annotation(config_map, HELM_RELEASE) ||
                   text_eq(obj_label(config_map, "app.kubernetes.io/managed-by"), "Helm")
               ? "Helm"
               : "sublet";
}

static bool refer_to_manager(const struct tenant_lookup *found, const char *key, const char *value,
                             struct err *err)
{
    const char *owner = obj_annotation(found->config_map, ANNOTATION_VIRTUAL_CLUSTER);
    const char *verb = !key ? "delete" : value ? "patch" : "edit";
    const char *patch =
        value ? scratch_printf(" --type=merge -p '{\"spec\":{\"%s\":%s}}'",
                               text_eq(key, "kubeVersion") ? "clusterVersionName" : key, value)
              : "";

    return err_set(err, ERR_INVALID,
                   "tenant %s belongs to a VirtualCluster; run: kubectl -n %s %s virtualcluster "
                   "%s%s",
                   found->name, key_namespace(owner), verb, key_name(owner), patch);
}

static bool refer_to_helm(const struct tenant_lookup *found, const char *key, const char *value,
                          struct err *err)
{
    const char *release = obj_annotation(found->config_map, HELM_RELEASE);

    release = release ? release : found->name;
    if (!key)
        return err_set(err, ERR_INVALID, "tenant %s belongs to Helm; run: helm -n %s uninstall %s",
                       found->name, found->namespace, release);
    return err_set(err, ERR_INVALID,
                   "tenant %s belongs to Helm; %s in the values of release %s, and run helm "
                   "upgrade",
                   found->name, value ? scratch_printf("set %s: %s", key, value) : "change it",
                   release);
}

bool tenant_lookup_check_own(const struct tenant_lookup *found, const char *key, const char *value,
                             struct err *err)
{
    const char *owner = tenant_lookup_owner(found->config_map);

    if (text_eq(owner, "manager"))
        return refer_to_manager(found, key, value, err);
    return !text_eq(owner, "Helm") || refer_to_helm(found, key, value, err);
}

const char *tenant_lookup_served_version(struct session *session, const struct tenant_lookup *found)
{
    const json_t *status =
        session_get(session, &RES_CONFIG_MAPS, found->namespace, POD_STATUS, &(struct err){0});

    return json_string_value(js_get(status, "data.kubeVersion"));
}

const char *tenant_lookup_flag(const struct tenant_lookup *found)
{
    return text_eq(found->namespace, tenant_lookup_usual_namespace(found->name))
               ? ""
               : scratch_printf(" -n %s", found->namespace);
}

const char *tenant_lookup_pod(struct session *session, const struct tenant_lookup *found)
{
    int64_t count = js_int(found->settings, "replicas");

    for (int i = 0; count > 1 && i < count; i++) {
        const char *name = scratch_printf(OWN_NAME "-%d", i);
        const json_t *pod =
            session_get(session, &RES_PODS, found->namespace, name, &(struct err){0});

        if (pod_is_ready(pod) && !obj_deleting(pod))
            return name;
    }
    return OWN_POD;
}
