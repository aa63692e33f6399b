#include "admin/cluster_role.h"

#include "spec/objects.h"

/* They go with the namespace. A binding that stayed would serve whoever made that name next. */
static bool apply_owned(struct session *session, const json_t *object, const json_t *namespace,
                        struct err *err)
{
    json_t *owned = js_copy(object);

    if (namespace)
        js_append(owned, "metadata.ownerReferences", obj_reference(namespace));
    return session_apply(session, objects_resource(object), owned, err) ||
           err_wrap(err, "make %s %s", js_str(object, "kind"), obj_name(object));
}

bool cluster_role_apply(struct session *session, const json_t *role, const json_t *binding,
                        struct err *err)
{
    const char *namespace = js_str(json_array_get(js_get(binding, "subjects"), 0), "namespace");
    const json_t *owner = session_get(session, &RES_NAMESPACES, NULL, namespace, err);

    if (!owner && session->status != STATUS_FORBIDDEN)
        return false;
    if (apply_owned(session, role, owner, err) && apply_owned(session, binding, owner, err))
        return true;
    if (session->status != STATUS_FORBIDDEN)
        return false;
    session_progress("you may not grant the ClusterRole %s; unless an administrator has done so, "
                     "the tenant will lack:",
                     obj_name(role));
    session_progress("  the list of the host's classes; claims and Ingresses can still use them");
    session_progress("  real Nodes; DaemonSets will run only beside other pods");
    session_progress("  the kubelets' metrics, and kubectl top nodes");
    session_progress("to add them, an administrator can run sublet create on this tenant; to do "
                     "without, set clusterRole.enabled: false");
    return true;
}
