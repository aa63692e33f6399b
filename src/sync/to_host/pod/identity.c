/* The downward API: each reference to the pod's own metadata is pointed at an annotation or label
 * of the copy that holds the tenant's value. */
#include "model/downward.h"
#include "model/pod.h"
#include "sync/to_host/pod/translate.h"

enum {
    TOPOLOGY_LABELS_SINCE = 35
};

/* The host's own binding then sets it, before any container starts. The tenant's comes later. */
static bool comes_with_binding(const struct syncer *syncer, const json_t *pod, const char *label)
{
    return text_among(label, TOPOLOGY_LABELS) && !obj_label(pod, label) &&
           discovery_minor(syncer->host->discovery) >= TOPOLOGY_LABELS_SINCE &&
           discovery_minor(syncer->tenant->discovery) >= TOPOLOGY_LABELS_SINCE;
}

static const char *in_annotation(json_t *copy, const char *key, const char *value)
{
    obj_set_annotation(copy, key, value);
    return scratch_printf("metadata.annotations['%s']", key);
}

static const char *translate_path(const struct syncer *syncer, json_t *copy, const json_t *pod,
                                  const char *path)
{
    const char *label = downward_subscript(path, "metadata.labels");
    const char *annotation = downward_subscript(path, "metadata.annotations");

    if (label && comes_with_binding(syncer, pod, label))
        return path;
    if (label)
        return scratch_printf("metadata.labels['%s']", names_label(label));
    if (annotation)
        return in_annotation(copy, names_annotation(annotation), obj_annotation(pod, annotation));
    if (text_among(path, "metadata.labels metadata.annotations"))
        return in_annotation(copy, text_replace(path, "metadata.", NAMES_DOMAIN "/"),
                             downward_format_map(js_get(pod, path)));
    if (text_among(path, "metadata.name metadata.namespace metadata.uid"))
        return in_annotation(copy, text_replace(path, "metadata.", NAMES_DOMAIN "/"),
                             js_str(pod, path));
    if (text_eq(path, "spec.serviceAccountName"))
        return in_annotation(copy, NAMES_DOMAIN "/service-account", js_str(pod, path));
    return path;
}

void pod_translate_identity(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    json_t *references = js_select(pod_containers(copy), "[].env[].valueFrom.fieldRef");

    json_array_extend(references, js_select(copy, "spec.volumes[].downwardAPI.items[].fieldRef"));
    json_array_extend(
        references,
        js_select(copy, "spec.volumes[].projected.sources[].downwardAPI.items[].fieldRef"));
    JS_EACH (reference, references)
        js_set_str(reference, "fieldPath",
                   translate_path(syncer, copy, pod, js_str(reference, "fieldPath")));
}
