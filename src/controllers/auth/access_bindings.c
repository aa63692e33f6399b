/* Binds roles to the administrator's certificate, to the host's users, and to those that the
 * configuration names. There is one binding for each role and namespace. */
#include "contract/access.h"
#include "controllers/registry.h"
#include "kube/well_known.h"

#define PREFIX "sublet:access:"

struct access_bindings {
    struct cache *cluster_wide, *namespaced, *namespaces;
    json_t *subjects; /* by the binding's key */
};

static void plan_binding(struct plan *plan, void *context, const char *key)
{
    const struct access_bindings *self = context;
    const char *namespace = key_namespace(key), *role = key_name(key) + sizeof PREFIX - 1;
    struct cache *cache = *namespace ? self->namespaced : self->cluster_wide;
    const json_t *subjects = json_object_get(self->subjects, key), *stored = cache_get(cache, key);
    const json_t *home = *namespace ? cache_get(self->namespaces, namespace) : NULL;
    json_t *wanted = obj_new(cache_resource(cache), namespace, key_name(key));

    js_set(wanted, "subjects", js_copy(subjects));
    js_set(wanted, "roleRef",
           json_pack("{ss ss so}", "apiGroup", RBAC_GROUP, "kind", "ClusterRole", "name",
                     js_string(role)));
    if (obj_deleting(stored) || obj_deleting(home) || (*namespace && !home))
        return;
    /* A binding's role cannot be changed. */
    if (stored && (!subjects || !json_equal(js_get(stored, "roleRef"), js_get(wanted, "roleRef"))))
        plan_delete(plan, cache, stored);
    else if (stored)
        plan_update(plan, cache, stored, wanted, .owned = "subjects");
    else if (subjects)
        plan_create(plan, cache, wanted, .owned = "subjects");
}

static bool is_ours(const void *arg UNUSED, const char *key, struct span binding UNUSED)
{
    return text_starts(key_name(key), PREFIX);
}

static void on_binding(struct reconciler *reconciler, void *context UNUSED,
                       struct cache_event *event)
{
    if (is_ours(NULL, event->key, event->after))
        reconciler_enqueue(reconciler, event->key);
}

static void on_namespace(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    JS_EACH_KEY (key, subjects, ((struct access_bindings *)context)->subjects)
        if (text_eq(key_namespace(key), event->key))
            reconciler_enqueue(reconciler, key);
}

static void grant(json_t *all, const char *namespace, const char *role, const char *kind,
                  const char *name)
{
    const char *key = key_join(namespace, scratch_printf(PREFIX "%s", role));

    if (!*role)
        return;
    if (!json_object_get(all, key))
        json_object_set(all, key, json_array());
    json_array_append(json_object_get(all, key),
                      json_pack("{ss ss ss}", "apiGroup", RBAC_GROUP, "kind", kind, "name", name));
}

static json_t *list_subjects(const struct controllers *controllers)
{
    SCRATCH_IN(executor_arena(controllers->executor));
    json_t *all = json_object();

    grant(all, "", "cluster-admin", "Group", GROUP_ADMINS);
    grant(all, "", js_str(controllers->config, "access.hostUsersRole"), "Group", GROUP_HOST_USERS);
    JS_EACH (each, js_get(controllers->config, "access.roles")) {
        const char *namespace = js_str(each, "namespace"), *role = js_str(each, "clusterRole");

        JS_EACH (group, js_get(each, "groups"))
            grant(all, namespace, role, "Group", js_str(group, ""));
        JS_EACH (user, js_get(each, "users"))
            grant(all, namespace, role, "User", js_str(user, ""));
    }
    return all;
}

void access_bindings_start(const struct controllers *controllers)
{
    struct access_bindings *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "sublet/access-bindings", plan_binding, self);

    *self = (struct access_bindings){
        cluster_sparse_cache(controllers->tenant, &RES_CLUSTER_ROLE_BINDINGS, is_ours, NULL),
        cluster_sparse_cache(controllers->tenant, &RES_ROLE_BINDINGS, is_ours, NULL),
        cluster_cache(controllers->tenant, &RES_NAMESPACES), list_subjects(controllers)};
    reconciler_watch(reconciler, self->cluster_wide, on_binding);
    reconciler_watch(reconciler, self->namespaced, on_binding);
    reconciler_watch(reconciler, self->namespaces, on_namespace);
    reconciler_enqueue_all(reconciler, js_keys(self->subjects));
}
