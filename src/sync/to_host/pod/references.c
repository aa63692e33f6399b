#include "sync/to_host/pod/references.h"

#include "kube/object.h"
#include "model/pod.h"

struct reference {
    const char *kind, *holder, *field;
};

static const struct reference in_spec[] = {
    {"Secret", "imagePullSecrets[]", "name"},
    {"ResourceClaim", "resourceClaims[]", "resourceClaimName"},
    {"ResourceClaimTemplate", "resourceClaims[]", "resourceClaimTemplateName"},
    {0},
};

static const struct reference in_container[] = {
    {"ConfigMap", "env[].valueFrom.configMapKeyRef", "name"},
    {"ConfigMap", "envFrom[].configMapRef", "name"},
    {"Secret", "env[].valueFrom.secretKeyRef", "name"},
    {"Secret", "envFrom[].secretRef", "name"},
    {0},
};

static const struct reference in_volume[] = {
    {"ConfigMap", "configMap", "name"},
    {"ConfigMap", "projected.sources[].configMap", "name"},
    {"Secret", "secret", "secretName"},
    {"Secret", "projected.sources[].secret", "name"},
    {"Secret", "csi.nodePublishSecretRef", "name"},
    {"Secret", "azureFile", "secretName"},
    {"Secret", "cephfs.secretRef", "name"},
    {"Secret", "cinder.secretRef", "name"},
    {"Secret", "flexVolume.secretRef", "name"},
    {"Secret", "iscsi.secretRef", "name"},
    {"Secret", "rbd.secretRef", "name"},
    {"Secret", "scaleIO.secretRef", "name"},
    {"Secret", "storageos.secretRef", "name"},
    {"PersistentVolumeClaim", "persistentVolumeClaim", "claimName"},
    {"Endpoints", "glusterfs", "endpoints"},
    {0},
};

static void collect(json_t *found, const json_t *parent, const struct reference *table)
{
    for (const struct reference *row = table; row->kind; row++)
        JS_EACH (holder, js_select(parent, row->holder))
            if (*js_str(holder, row->field))
                json_array_append(found, json_pack("{ss sO sO ss}", "kind", row->kind, "name",
                                                   js_get(holder, row->field), "holder", holder,
                                                   "field", row->field));
}

json_t *pod_references(const json_t *pod)
{
    json_t *found = json_array();

    collect(found, js_get(pod, "spec"), in_spec);
    JS_EACH (container, pod_containers(pod))
        collect(found, container, in_container);
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        collect(found, volume, in_volume);
    return found;
}

const char *references_key(const char *kind, const char *key)
{
    return scratch_printf("%s %s", kind, key);
}

void pod_index_references(const json_t *pod, json_t *values)
{
    JS_EACH (reference, pod_references(pod))
        json_array_append(values, js_string(references_key(
                                      js_str(reference, "kind"),
                                      key_join(obj_namespace(pod), js_str(reference, "name")))));
}
