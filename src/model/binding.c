#include "model/binding.h"

#include "kube/quantity.h"
#include "kube/selector.h"

#define OLD_CLASS_KEY "volume.beta.kubernetes.io/storage-class"

const char *binding_class(const json_t *object)
{
    const char *old_style = obj_annotation(object, OLD_CLASS_KEY);

    return old_style ? old_style : json_string_value(js_get(object, "spec.storageClassName"));
}

bool binding_waits_for_consumer(const json_t *class)
{
    return js_is(class, "volumeBindingMode", "WaitForFirstConsumer");
}

json_t *binding_default_class(const json_t *classes, const char *marks)
{
    json_t *newest = NULL;

    JS_EACH (class, classes) {
        const char *rest = marks;

        for (const char *mark; (mark = text_next(&rest, ' '));)
            if (text_eq(obj_annotation(class, mark), "true") &&
                (!newest || obj_created(class) > obj_created(newest)))
                newest = class;
    }
    return newest;
}

const char *binding_claim_key(const json_t *volume)
{
    const json_t *reference = js_get(volume, "spec.claimRef");

    return reference ? key_join(js_str(reference, "namespace"), js_str(reference, "name")) : NULL;
}

bool binding_is_for(const json_t *volume, const json_t *claim)
{
    const char *uid = js_str(volume, "spec.claimRef.uid");

    return text_eq(binding_claim_key(volume), obj_key(claim)) &&
           (!*uid || text_eq(uid, obj_uid(claim)));
}

bool binding_modes_agree(const json_t *volume, const json_t *claim)
{
    return js_is(volume, "spec.volumeMode", "Block") == js_is(claim, "spec.volumeMode", "Block");
}

static bool classes_agree(const json_t *volume, const json_t *claim)
{
    const char *offered = binding_class(volume), *wanted = binding_class(claim);

    return text_eq(offered ? offered : "", wanted ? wanted : "");
}

static bool allows_access(const json_t *volume, const json_t *claim)
{
    JS_EACH (mode, js_get(claim, "spec.accessModes"))
        if (!js_contains(volume, "spec.accessModes", js_str(mode, "")))
            return false;
    return true;
}

/* The class is left out, since it does not count for a volume that is kept for the claim. */
static const char *misfit(const json_t *volume, const json_t *claim)
{
    const char *attributes = "spec.volumeAttributesClassName";

    if (obj_deleting(volume))
        return scratch_printf("the volume is marked for deletion \"%s\"", obj_name(volume));
    if (quantity_exceeds(js_str(claim, REQUESTED_SIZE), js_str(volume, VOLUME_SIZE)))
        return "requested PV is too small";
    if (!text_eq(js_str(volume, attributes), js_str(claim, attributes)))
        return "volumeAttributesClassName does not match";
    if (!binding_modes_agree(volume, claim))
        return "incompatible volumeMode";
    return allows_access(volume, claim) ? NULL : "incompatible accessMode";
}

const char *binding_mismatch(const json_t *volume, const json_t *claim)
{
    return classes_agree(volume, claim) ? misfit(volume, claim) : "storageClassName does not match";
}

static bool is_on_offer(const json_t *volume, const json_t *claim)
{
    const json_t *selector = js_get(claim, "spec.selector");

    return !js_get(volume, "spec.claimRef") && js_is(volume, "status.phase", "Available") &&
           classes_agree(volume, claim) &&
           (!selector || selector_matches(selector, js_get(volume, "metadata.labels")));
}

/* The fewest access modes, and then the least room, to spare. */
static bool is_better(const json_t *volume, const json_t *best)
{
    size_t modes = js_len(volume, "spec.accessModes"), fewest = js_len(best, "spec.accessModes");

    if (!best || modes != fewest)
        return !best || modes < fewest;
    return quantity_exceeds(js_str(best, VOLUME_SIZE), js_str(volume, VOLUME_SIZE));
}

json_t *binding_choose(const json_t *volumes, const json_t *claim, bool any)
{
    json_t *kept = NULL, *best = NULL;

    JS_EACH (volume, volumes) {
        if (misfit(volume, claim))
            continue;
        if (binding_is_for(volume, claim) && (!kept || js_get(volume, "spec.claimRef.uid")))
            kept = volume;
        else if (any && is_on_offer(volume, claim) && is_better(volume, best))
            best = volume;
    }
    return kept ? kept : best;
}
