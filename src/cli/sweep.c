#include "cli/sweep.h"

#include "contract/pod_contract.h"
#include "contract/synced_kinds.h"
#include "spec/objects.h"

struct sweep {
    struct session *session;
    const struct tenant_lookup *found;
    const char *label; /* which has the tenant's name */
    bool retain;
    const char *news; /* told once, if there is anything to remove */
    const char *left; /* one thing that is still there, or NULL */
};

static const char *describe(const struct resource *resource, const json_t *object)
{
    const json_t *finalizers = js_get(object, "metadata.finalizers");

    return scratch_printf("%s %s%s%s", resource->kind, obj_key(object),
                          finalizers ? ", held by the finalizers " : "",
                          finalizers ? js_dump(finalizers) : "");
}

static bool give_up(const char *left, struct err *err)
{
    return err_set(err, ERR_RETRY,
                   "after --timeout the host still has %s; run this again to go on waiting", left);
}

static bool is_spared(const struct sweep *sweep, const struct resource *resource,
                      const json_t *object)
{
    if (resource == &RES_CONFIG_MAPS)
        return text_among(obj_name(object), OWN_NAME " " OWN_VOLUMES);
    return sweep->retain && synced_kind_named(resource->kind)->holds_data;
}

static bool sweep_kind(struct sweep *sweep, const struct resource *resource, struct err *err)
{
    struct session *session = sweep->session;
    const struct session_query query = {
        .labels = scratch_printf("%s=%s", sweep->label, sweep->found->name), .metadata_only = true};
    const json_t *objects = session_list(session, resource, sweep->found->namespace, query, err);

    /* The host's garbage collector removes what the user may not see. */
    if (!objects)
        return session->status == STATUS_NOT_FOUND || session->status == STATUS_FORBIDDEN;
    JS_EACH (object, objects) {
        if (is_spared(sweep, resource, object))
            continue;
        if (!obj_deleting(object) && !session_delete(session, resource, object, err))
            return false;
        sweep->left = describe(resource, object);
    }
    return true;
}

static bool sweep_kinds(struct sweep sweep, const struct resource *const *kinds, struct err *err)
{
    const struct poll poll = session_poll(sweep.session);

    do {
        sweep.left = NULL;
        for (size_t i = 0; kinds[i]; i++)
            if (!sweep_kind(&sweep, kinds[i], err))
                return false;
        if (sweep.left && sweep.news)
            session_progress("%s", sweep.news);
        sweep.news = NULL;
    } while (sweep.left && session_pause(&poll));
    return !sweep.left || give_up(sweep.left, err);
}

bool sweep_object(struct session *session, const struct resource *resource, const json_t *object,
                  struct err *err)
{
    const struct poll poll = session_poll(session);
    json_t *stored;

    if (!object || !session_delete(session, resource, object, err))
        return !object;
    do {
        if (!session_find(session, resource, obj_namespace(object), obj_name(object), &stored, err))
            return false;
        if (!obj_deleting(stored))
            return true;
    } while (session_pause(&poll));
    return give_up(describe(resource, stored), err);
}

static bool sweep_own(struct session *session, const struct tenant_lookup *found,
                      const struct resource *resource, const char *name, struct err *err)
{
    return sweep_object(session, resource, obj_new(resource, found->namespace, name), err);
}

/* While serve runs, it takes a removed pod for a lost one, and replaces it. */
bool sweep_pods(struct session *session, const struct tenant_lookup *found, struct err *err)
{
    static const struct resource *const pods[] = {&RES_PODS, NULL};
    const struct sweep own = {session, found, LABEL_CONTROL_PLANE, .news = "stopping the tenant"};
    const struct sweep workloads = {session, found, LABEL_TENANT, .news = "removing its pods"};

    return sweep_kinds(own, pods, err) &&
           sweep_own(session, found, &RES_CONFIG_MAPS, OWN_RUNNING, err) &&
           sweep_kinds(workloads, pods, err);
}

static bool sweep_elsewhere(struct session *session, const struct tenant_lookup *found,
                            struct err *err)
{
    JS_EACH (object, found->settings ? objects_make(found->name, found->namespace, found->settings)
                                     : NULL) {
        const struct resource *resource = objects_resource(object);
        json_t *stored = NULL;

        if (!text_eq(obj_namespace(object), found->namespace) &&
            !session_find(session, resource, obj_namespace(object), obj_name(object), &stored, err))
            return false;
        if (text_eq(obj_label(stored, LABEL_TENANT), found->name) &&
            !sweep_object(session, resource, stored, err))
            return false;
    }
    return true;
}

bool sweep_tenant(struct session *session, const struct tenant_lookup *found, bool retain,
                  struct err *err)
{
    static const struct resource *const sets[] = {&RES_STATEFUL_SETS, NULL};
    const struct sweep sweep = {session, found, LABEL_TENANT, retain};

    if (!sweep_kinds(sweep, sets, err) || !sweep_own(session, found, &RES_PODS, OWN_HOLDER, err) ||
        !sweep_pods(session, found, err))
        return false;
    session_progress("removing its other objects");
    return sweep_kinds(sweep, synced_kinds_resources(), err) &&
           sweep_kinds(sweep, objects_kinds, err) && sweep_elsewhere(session, found, err) &&
           (retain || sweep_own(session, found, &RES_CONFIG_MAPS, OWN_VOLUMES, err)) &&
           sweep_object(session, &RES_CONFIG_MAPS, found->config_map, err);
}
