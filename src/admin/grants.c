#include "admin/grants.h"

#include "spec/objects.h"

bool grants_include(const struct lifecycle_step *step, const char *namespace)
{
    return step->verb == STEP_PUT && text_starts(step->resource->api_version, "rbac.") &&
           !text_eq(obj_namespace(step->object), namespace);
}

static void tell_lack(const char *role)
{
    session_progress("you may not grant the ClusterRole %s; unless an administrator has done so, "
                     "the tenant will lack:",
                     role);
    session_progress("  the list of the host's classes; claims and Ingresses can still use them");
    session_progress("  real Nodes; DaemonSets will run only beside other pods");
    session_progress("  the kubelets' metrics, and kubectl top nodes");
    session_progress("to add them, an administrator can give sublet upgrade -f a file with "
                     "clusterRole.enabled: true; to do without, set that to false");
}

bool grants_apply(struct session *session, const struct lifecycle_step *step, const char *namespace,
                  struct err *err)
{
    const json_t *owner = session_get(session, &RES_NAMESPACES, NULL, namespace, err);
    json_t *owned = js_copy(step->object);

    if (!owner && session->status != STATUS_FORBIDDEN)
        return false;
    /* A binding that outlasted the namespace would serve whoever made that name next. */
    if (owner)
        js_append(owned, "metadata.ownerReferences", obj_reference(owner));
    if (session_apply(session, step->resource, owned, err))
        return true;
    if (step->resource->namespaced || session->status != STATUS_FORBIDDEN)
        return err_wrap(err, "make %s %s", step->resource->kind, obj_key(owned));
    /* Whoever may not make the role cannot bind it either. */
    if (step->resource == &RES_CLUSTER_ROLE_BINDINGS)
        tell_lack(obj_name(owned));
    return true;
}

json_t *grants_asked(const char *name, const char *namespace, const json_t *given, bool is_new)
{
    json_t *settings = settings_complete(given);

    if (!is_new && !js_bool(given, "clusterRole.enabled"))
        js_set(settings, "clusterRole.enabled", json_false());
    return objects_make(name, namespace, settings);
}

void grants_tell_withheld(const struct lifecycle_plan *plan)
{
    json_t *names = json_array();

    JS_EACH (object, plan->withheld)
        js_add_str(names, scratch_printf("%s %s", js_str(object, "kind"), obj_key(object)));
    if (json_array_size(names))
        session_progress("not granting %s, which only the stored settings ask for; to grant that, "
                         "name its setting in the file of upgrade -f",
                         js_join(names, ", "));
}
