#include "manager/handover.h"

#include "base/digest.h"
#include "manager/api.h"
#include "manager/spare.h"
#include "manager/status.h"
#include "manager/steps.h"
#include "manager/templates.h"
#include "reconcile/diff.h"
#include "reconcile/finalizer.h"
#include "spec/objects.h"

/* On a VirtualCluster: its wish. Its author can write that too, so it grants nothing. */
#define ANNOTATION_FROM_POOL NAMES_DOMAIN "/from-pool"
/* On a spare's namespace. */
#define ANNOTATION_RETIRED NAMES_DOMAIN "/retired"
#define ANNOTATIONS "metadata.annotations"

const char *handover_wish(const json_t *cluster)
{
    const char *wish = obj_annotation(cluster, ANNOTATION_FROM_POOL);

    return wish && settings_check_namespace(wish, &(struct err){0}) ? wish : NULL;
}

static bool is_free(const json_t *namespace, const json_t *spare)
{
    return caches_is_marked(namespace, obj_key(spare)) && !obj_deleting(namespace) &&
           !obj_annotation(namespace, ANNOTATION_RETIRED) &&
           !obj_annotation(namespace, ANNOTATION_POOLED_AS);
}

/* What cannot change without a new pod or a new volume. */
static json_t *fixed_part(const json_t *settings)
{
    return json_pack("[oo]", objects_pod("any", settings),
                     js_pick(settings, "storage replicas etcd paused"));
}

static bool fits(const struct caches *caches, const json_t *settings, const json_t *spare)
{
    struct desired_state state = {spare, obj_key(spare), api_namespace(spare)};

    return desired_state_read(caches, &state) &&
           diff_equal(fixed_part(state.settings), fixed_part(settings));
}

/* The namespace of a spare whose tenant could serve the VirtualCluster at once, or NULL. */
static const char *choose(const struct caches *caches, struct desired_state state)
{
    const char *template = templates_choose(caches->policy, state.cluster);
    json_t *ready = json_array();

    if (obj_deleting(state.cluster) || cache_has(caches->namespaces, state.namespace) ||
        !js_int(json_object_get(caches->policy->templates, template), "pool") ||
        !desired_state_read(caches, &state))
        return NULL;

    const json_t *model = spare_new(caches->policy, template);
    JS_EACH (spare, spare_of_pool(caches, template))
        if (spare_is_like(spare, model) && js_is(spare, "status.phase", "Running") &&
            is_free(cache_get(caches->namespaces, api_namespace(spare)), spare))
            json_array_append(ready, spare);
    if (!json_array_size(ready))
        return NULL;

    /* So that VirtualClusters that come together seldom want the same. */
    const json_t *spare =
        json_array_get(ready, digest_number(obj_uid(state.cluster), NULL) % json_array_size(ready));
    return fits(caches, state.settings, spare) ? api_namespace(spare) : NULL;
}

static bool may_take(const struct caches *caches, const json_t *cluster, const json_t *spare)
{
    const char *template = templates_choose(caches->policy, cluster);

    return spare_is_one(caches->policy, spare) && text_eq(obj_label(spare, LABEL_POOL), template) &&
           templates_offer(caches->policy, template, obj_namespace(cluster), &(struct err){0});
}

/* False if the wish is lost, and then the plan goes on only if the server agrees. One that is being
 * deleted takes its tenant too, or a manager that lags could hand that to nobody. */
static bool plan_wish(struct plan *plan, const struct caches *caches,
                      const struct desired_state *state, const char *wish)
{
    const json_t *namespace = cache_get(caches->namespaces, wish);
    const char *holder = obj_annotation(namespace, ANNOTATION_VIRTUAL_CLUSTER);
    const json_t *spare = holder ? cache_get(caches->clusters, holder) : NULL;

    if (may_take(caches, state->cluster, spare) && is_free(namespace, spare)) {
        json_t *desired = js_copy(namespace);

        obj_set_annotation(desired, ANNOTATION_VIRTUAL_CLUSTER, state->key);
        obj_set_annotation(desired, ANNOTATION_POOLED_AS, holder);
        if (plan_refusal(plan, caches->namespaces, wish, NULL))
            vc_status_plan(plan, caches, state,
                           (struct vc_status){"Error", STEPS_REFUSED, plan_any_refusal(plan)});
        plan_update(plan, caches->namespaces, namespace, desired, .owned = ANNOTATIONS,
                    .subject = state->cluster);
        return true;
    }
    if (holder && !spare && text_eq(key_namespace(holder), caches->policy->namespace))
        plan_confirm_gone(plan, caches->clusters, holder, NULL);
    if (namespace)
        plan_confirm_current(plan, caches->namespaces, namespace);
    else
        plan_confirm_gone(plan, caches->namespaces, wish, NULL);
    return false;
}

static bool plan_marks(struct plan *plan, const struct caches *caches,
                       const struct desired_state *state, const char *spare_key)
{
    const json_t *namesake = cache_get(caches->clusters, spare_key);
    bool writes = false;

    if (namesake && !text_eq(api_namespace(namesake), state->namespace))
        return false;
    JS_EACH (object, caches_objects(caches, spare_key)) {
        json_t *desired = js_copy(object);

        obj_set_annotation(desired, ANNOTATION_VIRTUAL_CLUSTER, state->key);
        writes |= plan_update(plan, caches_cache(caches, objects_resource(object)), object, desired,
                              .owned = ANNOTATIONS, .subject = state->cluster, .alongside = writes);
    }
    return writes;
}

bool handover_plan_taker(struct plan *plan, const struct caches *caches,
                         const struct desired_state *state)
{
    const json_t *cluster = state->cluster, *home = cache_get(caches->namespaces, state->namespace);
    const char *wish = handover_wish(cluster);
    json_t *desired = js_copy(cluster);

    if (!obj_has_finalizer(cluster, API_FINALIZER)) {
        if (obj_deleting(cluster))
            return false;
    } else if (caches_is_marked(home, state->key)) {
        const char *spare = obj_annotation(home, ANNOTATION_POOLED_AS);

        return spare && plan_marks(plan, caches, state, spare);
    } else if (!wish) {
        return false;
    } else if (plan_wish(plan, caches, state, wish)) {
        return true;
    }
    obj_set_annotation(desired, ANNOTATION_FROM_POOL, choose(caches, *state));
    obj_set_finalizer(desired, API_FINALIZER, true);
    plan_update(plan, caches->clusters, cluster, desired, .without_null = true,
                .owned = ANNOTATIONS " metadata.finalizers");
    return true;
}

bool handover_plan_spare(struct plan *plan, const struct caches *caches,
                         const struct desired_state *state)
{
    const json_t *spare = state->cluster, *home = cache_get(caches->namespaces, state->namespace);
    bool has_run = *js_str(spare, "status.kubeVersion");
    bool is_taken = obj_annotation(home, ANNOTATION_POOLED_AS);

    if (!home && (has_run || obj_deleting(spare)))
        plan_confirm_gone(plan, caches->namespaces, state->namespace, NULL);
    if (!obj_deleting(spare)) {
        if (is_taken || (has_run && !home))
            plan_delete(plan, caches->clusters, spare);
        else if (!obj_has_finalizer(spare, API_FINALIZER))
            finalizer_plan(plan, caches->clusters, spare, API_FINALIZER, true);
        else
            return false;
    } else if (is_taken) {
        finalizer_plan(plan, caches->clusters, spare, API_FINALIZER, false);
    } else if (is_free(home, spare)) {
        json_t *desired = js_copy(home);

        obj_set_annotation(desired, ANNOTATION_RETIRED, "true");
        plan_update(plan, caches->namespaces, home, desired, .owned = ANNOTATIONS,
                    .subject = spare);
    } else {
        return false;
    }
    return true;
}
