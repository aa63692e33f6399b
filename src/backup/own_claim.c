#include "backup/own_claim.h"

#include "model/condition.h"
#include "spec/objects.h"

/* Helm and the manager know their objects by the marks that the ConfigMap has too. */
static json_t *new_claim(const struct tenant_lookup *found, const json_t *settings)
{
    json_t *claim =
        js_find(objects_make(found->name, found->namespace, settings), "kind", RES_CLAIMS.kind);

    json_object_update_missing(js_get(claim, "metadata.labels"),
                               js_get(found->config_map, "metadata.labels"));
    JS_EACH_KEY (key, value, js_get(found->config_map, "metadata.annotations"))
        if (text_starts(key, "meta.helm.sh/") || text_eq(key, ANNOTATION_VIRTUAL_CLUSTER))
            obj_set_annotation(claim, key, js_str(value, ""));
    return claim;
}

/* The tenant's pod was waiting for the claim. A second pod must follow it to its node. */
static bool await_placement(struct session *session, const struct tenant_lookup *found,
                            struct err *err)
{
    const struct poll poll = session_poll(session);
    json_t *pod;

    do {
        if (!session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err))
            return false;
        if (!pod || js_get(pod, "spec.nodeName"))
            return true;
    } while (session_pause(&poll));
    return err_set(err, ERR_RETRY, "after --timeout pod %s has no node: %s", obj_key(pod),
                   js_str(condition_find(pod, "PodScheduled"), "message"));
}

bool own_claim_ensure(struct session *session, const struct tenant_lookup *found,
                      const json_t *settings, struct err *err)
{
    json_t *claim, *pod;

    if (!session_find(session, &RES_CLAIMS, found->namespace, OWN_NAME, &claim, err) ||
        !session_find(session, &RES_PODS, found->namespace, OWN_POD, &pod, err))
        return false;
    if (claim && !obj_deleting(claim))
        return !js_is(claim, "status.phase", "Lost") ||
               err_set(err, ERR_INVALID,
                       "the tenant's claim %s has lost its volume; delete the claim, and restore "
                       "again",
                       obj_key(claim));
    /* Nothing that is saved there would last. */
    if (claim && js_get(pod, "spec.nodeName") && !obj_deleting(pod))
        return err_set(err, ERR_INVALID,
                       "the tenant's claim %s is being deleted, and goes with its pod; take a "
                       "snapshot if you want its state, delete pod " OWN_POD ", and restore again",
                       obj_key(claim));
    session_progress("the tenant's claim is gone, so it gets a new one");
    return session_remove(session, &RES_CLAIMS, claim, err) &&
           session_apply(session, &RES_CLAIMS, new_claim(found, settings), err) &&
           await_placement(session, found, err);
}
