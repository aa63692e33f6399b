#include "sync/to_host/pod/translate.h"

#include "model/pod.h"
#include "sync/copy.h"
#include "sync/kinds.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/devices/users.h"
#include "sync/to_host/links.h"
#include "sync/to_host/pod/grants.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/storage/claim_users.h"
#include "sync/to_host/storage/static_volumes.h"
#include "sync/to_host/tokens.h"

static void translate_metadata(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const json_t *namespace = cache_get(syncer->namespaces, obj_namespace(pod));
    const json_t *owner = obj_controller(pod);

    copy_add_labels(copy, pod);
    annotations_to_host(NULL, syncer, copy, pod);
    JS_EACH_KEY (key, value, js_get(namespace, "metadata.labels"))
        obj_set_label(copy, names_namespace_label(key), js_str(value, ""));
    obj_set_annotation(copy, ANNOTATION_OWNER_KIND, owner ? js_str(owner, "kind") : NULL);
}

/* The tenant's controller makes the claim of an ephemeral volume; the host's must not make another.
 */
static void use_tenant_claims(json_t *copy, const json_t *pod)
{
    JS_EACH (volume, js_get(copy, "spec.volumes")) {
        if (js_get(volume, "ephemeral")) {
            js_set_str(volume, "persistentVolumeClaim.claimName", pod_volume_claim(pod, volume));
            js_del(volume, "ephemeral");
        }
    }
}

static void rename_references(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    JS_EACH (reference, pod_references(copy)) {
        const char *namespace = obj_namespace(pod), *name = js_str(reference, "name");

        js_set_str(js_get(reference, "holder"), js_str(reference, "field"),
                   js_is(reference, "kind", RES_CLAIMS.kind)
                       ? claim_users_host_name(syncer, key_join(namespace, name))
                       : names_host(syncer->name, namespace, name));
    }
}

json_t *pod_to_host(const struct syncer *syncer, const json_t *pod)
{
    json_t *copy = copy_new(syncer, &RES_PODS, pod);

    js_copy_fields(copy, pod, "spec");
    translate_metadata(syncer, copy, pod);
    use_tenant_claims(copy, pod);
    device_users_translate(syncer, copy, pod);
    rename_references(syncer, copy, pod);

    /* From here on, names that are added are the host's. */
    pod_apply_grants(syncer->config, copy, pod);
    policies_label_pod(syncer, copy, pod);
    static_volumes_mount(syncer, copy, pod);
    tokens_mount(syncer, copy, pod);
    links_inject(syncer, copy, pod);
    pod_translate_identity(syncer, copy, pod);
    pod_translate_network(syncer, copy, pod);
    pod_translate_scheduling(syncer, copy, pod);
    pod_translate_for_autoscalers(syncer->config, copy, pod);
    return copy;
}
