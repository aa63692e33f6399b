#include "cli/rollout.h"

#include "kube/quantity.h"
#include "spec/objects.h"
#include "sync/from_host/classes.h"

bool rollout_retained(struct session *session, const struct tenant_lookup *found, json_t **before,
                      struct err *err)
{
    json_t *claim = NULL, *given = json_pack("{ss}", "deletionPolicy", "Retain");

    *before = NULL;
    if (found->has_volumes &&
        !session_find(session, &RES_CLAIMS, found->namespace, OWN_NAME, &claim, err))
        return false;
    if (!claim || obj_deleting(claim))
        return true;
    js_set_str(given, "kubeVersion", obj_annotation(claim, ANNOTATION_KUBE_VERSION));
    js_set(given, "storage.className", js_get(claim, "spec.storageClassName"));
    js_set(given, "storage.size", js_get(claim, "spec.resources.requests.storage"));
    *before = settings_complete(given);
    return true;
}

/* Without the right to look, the claim's Events tell later. */
static bool check_storage_class(struct session *session, const json_t *settings, struct err *err)
{
    const char *class = js_str(settings, "storage.className");

    return !*class || session_get(session, &RES_STORAGE_CLASSES, NULL, class, err) ||
           session->status != STATUS_NOT_FOUND ||
           err_set(err, ERR_INVALID,
                   "the host has no StorageClass %s; choose one of kubectl get storageclasses with "
                   "--storage-class",
                   class);
}

/* A tenant that `serve` runs from elsewhere has no ConfigMap, but it does have a Service. */
static bool check_vacant(struct session *session, const struct tenant_lookup *found,
                         struct err *err)
{
    static const struct resource *const kinds[] = {&RES_CONFIG_MAPS, &RES_SERVICES};
    const struct session_query query = {.labels = LABEL_TENANT, .metadata_only = true};

    for (size_t i = 0; i < COUNT(kinds); i++) {
        const json_t *objects = session_list(session, kinds[i], found->namespace, query, err);

        if (!objects)
            return err_wrap(err, "look into namespace %s; choose another with -n",
                            found->namespace);
        JS_EACH (object, objects) {
            const char *tenant = obj_label(object, LABEL_TENANT);

            if (!text_eq(tenant, found->name) || !found->has_volumes)
                return err_set(err, ERR_INVALID,
                               "namespace %s belongs to another tenant, %s, whose %s %s is there; "
                               "choose another with -n",
                               found->namespace, tenant, kinds[i]->kind, obj_name(object));
        }
    }
    return true;
}

static bool check_object(struct session *session, const struct tenant_lookup *found,
                         const json_t *wanted, struct err *err)
{
    const char *kind = js_str(wanted, "kind");
    json_t *stored;

    if (!session_find(session, objects_resource(wanted), obj_namespace(wanted), obj_name(wanted),
                      &stored, err))
        return false;
    if (stored && !text_eq(obj_label(stored, LABEL_TENANT), found->name))
        return err_set(err, ERR_INVALID,
                       "%s %s exists, and is not tenant %s's; remove it, or choose another "
                       "namespace",
                       kind, obj_key(wanted), found->name);
    if (obj_deleting(stored))
        return err_set(err, ERR_RETRY, "%s %s is being deleted; try again once it is gone", kind,
                       obj_key(wanted));
    return !stored || session_try_apply(session, objects_resource(wanted), wanted, err) ||
           err_wrap(err, "change %s %s", kind, obj_key(wanted));
}

/* A quota below what is in use would keep the tenant's own pod from ever starting again. */
static bool check_quota_use(struct session *session, const struct tenant_lookup *found,
                            const json_t *wanted, struct err *err)
{
    const json_t *stored =
        session_get(session, &RES_RESOURCE_QUOTAS, found->namespace, OWN_NAME, err);

    JS_EACH_KEY (resource, hard, js_get(wanted, "spec.hard")) {
        const char *used = js_str(json_object_get(js_get(stored, "status.used"), resource), "");
        const char *was = js_str(json_object_get(js_get(stored, "spec.hard"), resource), "");
        const char *limit = json_is_string(hard) ? js_str(hard, "") : js_dump(hard);

        if (quantity_millis(used) > quantity_millis(limit) &&
            quantity_millis(limit) < quantity_millis(was))
            return err_set(err, ERR_INVALID,
                           "quota.hard would allow %s of %s, but %s are in use; remove workloads "
                           "first",
                           limit, resource, used);
    }
    return true;
}

bool rollout_check(struct session *session, const struct tenant_lookup *found,
                   const json_t *settings, struct err *err)
{
    if (!found->config_map &&
        !(check_vacant(session, found, err) && check_storage_class(session, settings, err)))
        return false;
    JS_EACH (object, objects_make(found->name, found->namespace, settings))
        if (!check_object(session, found, object, err) ||
            (objects_resource(object) == &RES_RESOURCE_QUOTAS &&
             !check_quota_use(session, found, object, err)))
            return false;
    return true;
}

static bool ensure_namespace(struct session *session, const struct tenant_lookup *found,
                             struct err *err)
{
    json_t *namespace = session_get(session, &RES_NAMESPACES, NULL, found->namespace, err);

    if (obj_deleting(namespace))
        return err_set(err, ERR_RETRY, "namespace %s is being deleted; try again once it is gone",
                       found->namespace);
    /* Rights in a namespace need not include reading it. */
    if (namespace || session->status != STATUS_NOT_FOUND)
        return namespace || session->status == STATUS_FORBIDDEN;
    namespace = obj_new(&RES_NAMESPACES, NULL, found->namespace);
    obj_set_annotation(namespace, ANNOTATION_MADE_FOR, found->name);
    if (!session_create(session, &RES_NAMESPACES, namespace, err))
        return err_set(err, err->kind, "%s; name a namespace of yours with -n", err->text);
    session_progress("made namespace %s", found->namespace);
    return true;
}

/* Of two tenants that race for a namespace, only one can create this. */
static bool occupy(struct session *session, const struct tenant_lookup *found,
                   const json_t *config_map, struct err *err)
{
    return ensure_namespace(session, found, err) &&
           (session_create(session, &RES_CONFIG_MAPS, config_map, err) ||
            (session->status == STATUS_CONFLICT && check_object(session, found, config_map, err)));
}

static const char *remedy(const struct session *session, const json_t *object)
{
    static const struct {
        const char *kind, *advice;
    } refusals[] = {
        {"ResourceQuota", "set quota.enabled: false"},
        {"LimitRange", "set limitRange.enabled: false"},
        {"NetworkPolicy", "set networkPolicy.enabled: false"},
    };

    for (size_t i = 0; session->status == STATUS_FORBIDDEN && i < COUNT(refusals); i++)
        if (js_is(object, "kind", refusals[i].kind))
            return scratch_printf("get that right, or %s", refusals[i].advice);
    return "put that right and run this again";
}

static void record_classes(struct session *session, const struct tenant_lookup *found,
                           json_t *config_map, const struct resource *resource)
{
    struct err unknown;

    classes_record(config_map, found->config_map, resource,
                   session_list(session, resource, NULL, (struct session_query){0}, &unknown));
}

bool rollout_apply(struct session *session, struct tenant_lookup *found, const json_t *settings,
                   struct err *err)
{
    const json_t *objects = objects_make(found->name, found->namespace, settings);
    const json_t *before =
        found->settings ? objects_make(found->name, found->namespace, found->settings) : NULL;

    if (!rollout_check(session, found, settings, err) ||
        (!found->config_map && !occupy(session, found, json_array_get(objects, 0), err)))
        return false;
    record_classes(session, found, json_array_get(objects, 0), &RES_STORAGE_CLASSES);
    record_classes(session, found, json_array_get(objects, 0), &RES_SNAPSHOT_CLASSES);
    /* While the old settings, which name them, are still stored. A pause has its own order. */
    JS_EACH (object, objects_dropped(before, objects))
        if (!text_eq(obj_name(object), OWN_RUNNING) &&
            !session_delete(session, objects_resource(object), object, err))
            return false;
    JS_EACH (object, objects) {
        json_t *stored = session_apply(session, objects_resource(object), object, err);

        if (!stored)
            return err_set(err, err->kind, "make %s %s: %s; %s", js_str(object, "kind"),
                           obj_key(object), err->text, remedy(session, object));
        if (object_index == 0)
            found->config_map = stored;
    }
    found->settings = js_copy(settings);
    return true;
}

static bool apply_running_mark(struct session *session, const struct tenant_lookup *found,
                               struct err *err)
{
    const json_t *objects = objects_make(found->name, found->namespace, found->settings);

    return session_apply(session, &RES_CONFIG_MAPS, js_find(objects, "metadata.name", OWN_RUNNING),
                         err);
}

bool rollout_set_paused(struct session *session, struct tenant_lookup *found, bool paused,
                        struct err *err)
{
    js_set(found->settings, "paused", json_boolean(paused));

    const json_t *stored =
        json_pack("{s{ss}}", "data", OWN_SETTINGS_KEY, js_dump_like_go(found->settings));
    return session_patch(session, &RES_CONFIG_MAPS, found->namespace, OWN_NAME, stored, err) &&
           (paused || apply_running_mark(session, found, err)) &&
           session_patch(
               session, &RES_STATEFUL_SETS, found->namespace, OWN_NAME,
               json_pack("{s{si}}", "spec", "replicas", (int)settings_pod_count(found->settings)),
               err);
}
