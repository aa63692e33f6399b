/* Where a claim's folder is to be, and what it starts from. */
#include "base/digest.h"
#include "controllers/volumes/local.h"
#include "kube/quantity.h"
#include "model/condition.h"

#define BLOCKED(...) ((struct placement){.obstacle = scratch_printf(__VA_ARGS__)})

/* A folder is copied within its node, whichever one the scheduler had in mind. The scheduler then
 * follows the volume. */
static struct placement beside(const char *handle, const json_t *claim, const char *size)
{
    if (quantity_exceeds(size, js_str(claim, REQUESTED_SIZE)))
        return BLOCKED("its source has a size of %s; ask for at least that", size);
    return (struct placement){key_namespace(handle), key_name(handle)};
}

static struct placement from_snapshot(const struct local_storage *self, const json_t *claim,
                                      const char *key)
{
    const json_t *snapshot = cache_get(self->snapshots, key);
    const json_t *content = cache_get(self->contents, js_str(snapshot, BOUND_CONTENT));

    if (!snapshot || obj_deleting(snapshot))
        return BLOCKED("the VolumeSnapshot %s does not exist, or is being deleted", key_name(key));
    /* A snapshot's status proves nothing unless the content names it too. */
    if (!js_bool(content, "status.readyToUse") ||
        !js_is(content, "spec.volumeSnapshotRef.uid", obj_uid(snapshot)))
        return BLOCKED("the VolumeSnapshot %s is not ready", key_name(key));
    if (!js_is(content, "spec.driver", LOCAL_DRIVER))
        return BLOCKED("the VolumeSnapshot %s is another driver's", key_name(key));
    return beside(js_str(content, "status.snapshotHandle"), claim,
                  js_str(snapshot, "status.restoreSize"));
}

static struct placement from_claim(const struct local_storage *self, const json_t *claim,
                                   const char *key)
{
    const json_t *source = cache_get(self->claims, key);
    const json_t *volume = cache_get(self->volumes, js_str(source, "spec.volumeName"));

    if (!source || obj_deleting(source))
        return BLOCKED("the claim %s does not exist, or is being deleted", key_name(key));
    if (!js_is(volume, "spec.claimRef.uid", obj_uid(source)))
        return BLOCKED("the claim %s is not bound", key_name(key));
    if (!local_volume_handle(volume))
        return BLOCKED("the claim %s is not of a local folder", key_name(key));
    return beside(local_volume_handle(volume), claim, js_str(volume, VOLUME_SIZE));
}

/* A source of any other kind is for a populator. */
static struct placement from_source(const struct local_storage *self, const json_t *claim,
                                    const json_t *source)
{
    const char *key = key_join(obj_namespace(claim), js_str(source, "name"));
    const char *group = js_str(source, "apiGroup"), *namespace = js_str(source, "namespace");

    if (*namespace && !text_eq(namespace, obj_namespace(claim)))
        return BLOCKED("its source must be in the claim's own namespace");
    if (!*group && js_is(source, "kind", RES_CLAIMS.kind))
        return from_claim(self, claim, key);
    if (text_eq(group, key_namespace(RES_SNAPSHOTS.api_version)) &&
        js_is(source, "kind", RES_SNAPSHOTS.kind))
        return from_snapshot(self, claim, key);
    return (struct placement){0};
}

static bool meets(const json_t *node, const json_t *term)
{
    JS_EACH (rule, js_get(term, "matchLabelExpressions")) {
        const char *value = obj_label(node, js_str(rule, "key"));

        if (!value || !js_contains(rule, "values", value))
            return false;
    }
    return true;
}

static bool is_allowed(const json_t *node, const json_t *class)
{
    JS_EACH (term, js_get(class, "allowedTopologies"))
        if (meets(node, term))
            return true;
    return !js_len(class, "allowedTopologies");
}

static struct placement anywhere(const struct local_storage *self, const json_t *claim,
                                 const json_t *class)
{
    json_t *fit = json_array();

    JS_EACH (node, cache_list(self->nodes, NULL))
        if (obj_label(node, LABEL_FOLDERS) && condition_is_true(node, "Ready") &&
            !js_bool(node, "spec.unschedulable") && is_allowed(node, class))
            json_array_append(fit, node);
    if (!json_array_size(fit))
        return BLOCKED("no ready node that the class allows runs sublet node");
    return (struct placement){
        obj_name(json_array_get(fit, digest_number(obj_uid(claim), NULL) % json_array_size(fit)))};
}

struct placement placement_of(const struct local_storage *self, const json_t *claim,
                              const json_t *class)
{
    const json_t *source = js_get(claim, "spec.dataSourceRef");
    const char *selected = obj_annotation(claim, SELECTED_NODE);

    if (js_is(claim, "spec.volumeMode", "Block"))
        return BLOCKED("a folder cannot be a block device; use volumeMode Filesystem");
    if (js_get(claim, "spec.selector") || *js_str(claim, "spec.volumeAttributesClassName"))
        return BLOCKED("a claim for a new folder cannot have a selector or volume attributes");
    if (js_len(class, "parameters"))
        return BLOCKED("the class %s has parameters, and " LOCAL_DRIVER " takes none",
                       obj_name(class));
    if (source || js_get(claim, "spec.dataSource"))
        return from_source(self, claim, source ? source : js_get(claim, "spec.dataSource"));
    if (!selected)
        return anywhere(self, claim, class);
    if (!obj_label(cache_get(self->nodes, selected), LABEL_FOLDERS))
        return BLOCKED("the node %s is gone, or does not run sublet node", selected);
    return (struct placement){selected};
}
