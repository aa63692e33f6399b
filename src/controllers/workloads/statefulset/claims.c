#include "controllers/workloads/statefulset/claims.h"

#include <ctype.h>

#define POLICY "spec.persistentVolumeClaimRetentionPolicy"

enum {
    CAPITALS_SINCE = 35
};

const char *claims_event_verb(const struct cache *cache, const char *verb)
{
    if (discovery_minor(cache_cluster(cache)->discovery) < CAPITALS_SINCE)
        return verb;
    return scratch_printf("%c%s", toupper((unsigned char)*verb), verb + 1);
}

static const json_t *templates(const json_t *set)
{
    return js_get(set, "spec.volumeClaimTemplates");
}

const char *claims_name(const json_t *template, const char *owner_name)
{
    return scratch_printf("%s-%s", obj_name(template), owner_name);
}

static const char *key_for(const struct claimant *claimant, const json_t *template)
{
    return key_join(obj_namespace(claimant->set), claims_name(template, claimant->pod_name));
}

void claims_mount(const json_t *set, json_t *pod)
{
    const json_t *others = js_get(pod, "spec.volumes");

    js_del(pod, "spec.volumes");
    JS_EACH (template, templates(set))
        if (!js_find(js_get(pod, "spec.volumes"), "name", obj_name(template)))
            js_append(pod, "spec.volumes",
                      json_pack("{ss s{ss}}", "name", obj_name(template), "persistentVolumeClaim",
                                "claimName", claims_name(template, obj_name(pod))));
    JS_EACH (volume, others)
        if (!js_find(templates(set), "metadata.name", js_str(volume, "name")))
            js_append(pod, "spec.volumes", volume);
}

static json_t *references_of(struct span claim)
{
    return scan_tree(claim, "metadata.ownerReferences");
}

static bool names(const json_t *reference, const char *kind, const char *name)
{
    return js_is(reference, "kind", kind) && js_is(reference, "name", name);
}

bool claims_are_leaving(const struct claimant *claimant)
{
    JS_EACH (template, templates(claimant->set)) {
        struct span claim = cache_peek(claimant->claims, key_for(claimant, template));

        if (*scan_str(claim, "metadata.deletionTimestamp")) {
            plan_warn(claimant->plan, claimant->set, "FailedCreate",
                      "%s Pod %s in StatefulSet %s failed error: pvc %s is being deleted",
                      claims_event_verb(claimant->claims, "create"), claimant->pod_name,
                      obj_name(claimant->set), claims_name(template, claimant->pod_name));
            return true;
        }
        /* It belongs to this ordinal's last pod, so the garbage collector is about to take it. */
        JS_EACH (reference, references_of(claim))
            if (names(reference, "Pod", claimant->pod_name) &&
                js_is(claimant->set, POLICY ".whenScaled", "Delete"))
                return true;
    }
    return false;
}

struct creation {
    const json_t *set;
    const char *deed;
};

static void report_created(struct plan *plan, void *arg, json_t *claim UNUSED)
{
    const struct creation *creation = arg;

    plan_event(plan, creation->set, "Normal", "SuccessfulCreate", "%s success", creation->deed);
}

static void create(const struct claimant *claimant, const json_t *template)
{
    const json_t *set = claimant->set;
    json_t *claim =
        obj_new(&RES_CLAIMS, obj_namespace(set), claims_name(template, claimant->pod_name));
    struct creation *creation = scratch_alloc(sizeof *creation);

    js_copy_fields(claim, template,
                   "metadata.labels metadata.annotations metadata.finalizers "
                   "metadata.ownerReferences spec");
    JS_EACH_KEY (key, value, js_get(set, "spec.selector.matchLabels"))
        obj_set_label(claim, key, js_str(value, ""));
    if (js_is(set, POLICY ".whenDeleted", "Delete") && !obj_controller(claim))
        obj_set_controller(claim, set);
    *creation =
        (struct creation){set, scratch_printf("%s Claim %s Pod %s in StatefulSet %s",
                                              claims_event_verb(claimant->claims, "create"),
                                              obj_name(claim), claimant->pod_name, obj_name(set))};
    plan_create(claimant->plan, claimant->claims, claim, .subject = set,
                .preface = scratch_printf("%s failed error: ", creation->deed),
                .then = report_created, .arg = creation);
}

size_t claims_create(const struct claimant *claimant)
{
    size_t count = 0;

    JS_EACH (template, templates(claimant->set)) {
        if (!cache_has(claimant->claims, key_for(claimant, template))) {
            create(claimant, template);
            count++;
        }
    }
    return count;
}

/* The claim's owner references as they should be, in an object; NULL if they are right. */
static json_t *with_owner(const struct claimant *claimant, const json_t *references,
                          const json_t *owner)
{
    json_t *desired = json_object();
    bool has_owner = false, changed = false;

    JS_EACH (reference, references) {
        bool names_set = names(reference, "StatefulSet", obj_name(claimant->set));
        bool is_ours = names_set || names(reference, "Pod", claimant->pod_name);

        /* An earlier set of this name has left it to the garbage collector. */
        if (names_set && !js_is(reference, "uid", obj_uid(claimant->set)))
            return NULL;
        if (!is_ours && js_bool(reference, "controller"))
            owner = NULL;
    }
    JS_EACH (reference, references) {
        bool is_owner = owner && js_is(reference, "uid", obj_uid(owner));

        has_owner |= is_owner;
        if (!is_owner && (names(reference, "StatefulSet", obj_name(claimant->set)) ||
                          names(reference, "Pod", claimant->pod_name)))
            changed = true;
        else
            js_append(desired, "metadata.ownerReferences", reference);
    }
    if (owner && !has_owner)
        obj_set_controller(desired, owner);
    return changed || (owner && !has_owner) ? desired : NULL;
}

static bool needs_owner(const struct claimant *claimant, const json_t *template,
                        const json_t *owner)
{
    SCRATCH;
    struct span claim = cache_peek(claimant->claims, key_for(claimant, template));

    return claim.len && with_owner(claimant, references_of(claim), owner);
}

size_t claims_retain(const struct claimant *claimant, const json_t *surplus_pod)
{
    const json_t *set = claimant->set;
    const json_t *owner = js_is(set, POLICY ".whenDeleted", "Delete") ? set : NULL;
    size_t count = 0;

    if (surplus_pod && js_is(set, POLICY ".whenScaled", "Delete"))
        owner = surplus_pod;
    JS_EACH (template, templates(set)) {
        if (!needs_owner(claimant, template, owner))
            continue;

        const json_t *claim = cache_get(claimant->claims, key_for(claimant, template));
        count += plan_update(claimant->plan, claimant->claims, claim,
                             with_owner(claimant, js_get(claim, "metadata.ownerReferences"), owner),
                             .owned = "metadata.ownerReferences", .subject = set);
    }
    return count;
}
