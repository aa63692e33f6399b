#include "manager/upkeep.h"

#include "admin/apply.h"
#include "admin/delete.h"
#include "admin/overlay.h"
#include "admin/progress.h"
#include "admin/withdrawals.h"
#include "base/buf.h"
#include "kube/quantity.h"
#include "manager/status.h"
#include "manager/steps.h"
#include "spec/objects.h"

#define OWNED "metadata.labels metadata.annotations data rules subjects spec"
/* On a VirtualCluster: the image to which it moves, whatever that withdraws. */
#define ANNOTATION_FORCE NAMES_DOMAIN "/force"

struct upkeep {
    const struct caches *caches;
    struct desired_state state;
    struct tenant_change change;
    struct diagnosis quota; /* why that lags behind the settings */
    bool is_refused;        /* the status says that the host refuses a write */
};

static void keep_claim(json_t *desired, const json_t *current)
{
    const char *path = "spec.resources.requests.storage";
    json_t *size = js_get(desired, path);

    js_copy_fields(desired, current, "spec");
    if (quantity_millis(quantity_text(size)) > quantity_millis(js_str(current, path)))
        js_set(desired, path, size);
}

/* The pod is replaced only when its settings change, and then it is replaced whole. */
static void keep_stateful_set(const struct desired_state *state, json_t *desired,
                              const json_t *current, const json_t *wanted)
{
    js_copy_fields(desired, current, "spec");
    js_copy_fields(desired, wanted, "spec.replicas");
    if (!desired_state_keeps_pod(state, current))
        js_copy_fields(desired, wanted, "spec.template");
}

/* An older image must go on finding a configuration file that it can read. */
static void keep_config(const struct desired_state *state, json_t *desired, const json_t *current)
{
    if (desired_state_keeps_pod(state, current))
        json_object_set(js_get(desired, "data"), OWN_CONFIG_KEY,
                        js_entry(current, "data", OWN_CONFIG_KEY));
}

/* Without the part whose outline would change with each release. */
static json_t *recorded_part(const json_t *wanted)
{
    json_t *part = js_copy(wanted);

    if (js_is(wanted, "kind", RES_STATEFUL_SETS.kind))
        js_del(part, "spec");
    return part;
}

static bool put(struct plan *plan, const struct steps *steps, const struct lifecycle_step *step)
{
    const struct upkeep *upkeep = steps->arg;
    const struct desired_state *state = &upkeep->state;
    const json_t *wanted = step->object, *current = step->current;
    struct cache *cache = caches_cache(steps->caches, step->resource);
    json_t *desired;

    if (step->resource == &RES_NAMESPACES && !upkeep->is_refused)
        vc_status_plan(plan, steps->caches, state,
                       vc_status_progress(state, "Creating", "its objects are being made"));
    if (!current) {
        desired = step->resource->namespaced ? overlay_new(recorded_part(wanted)) : js_copy(wanted);
        js_copy_fields(desired, wanted, "spec");
        plan_create(plan, cache, desired, .subject = state->cluster);
        return true;
    }
    desired = overlay_onto(current, recorded_part(wanted));
    if (step->resource == &RES_CLAIMS)
        keep_claim(desired, current);
    else if (step->resource == &RES_STATEFUL_SETS)
        keep_stateful_set(state, desired, current, wanted);
    else if (step->resource == &RES_CONFIG_MAPS)
        keep_config(state, desired, current);
    return plan_update(plan, cache, current, desired, .owned = OWNED, .without_null = true,
                       .subject = state->cluster);
}

static void report_error(struct plan *plan, const struct upkeep *upkeep, const char *reason,
                         const char *message)
{
    vc_status_plan(plan, upkeep->caches, &upkeep->state,
                   (struct vc_status){"Error", reason, message});
}

static void on_progress(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result)
{
    const struct upkeep *upkeep = steps->arg;

    if (upkeep->is_refused)
        plan_again_at(plan, plan->now); /* it was of something that is no longer wanted */
    else if (upkeep->quota.reason)
        report_error(plan, upkeep, upkeep->quota.reason, upkeep->quota.message);
    else if (!steps->writes)
        vc_status_plan(plan, upkeep->caches, &upkeep->state,
                       vc_status_judge(upkeep->caches, &upkeep->state, result));
}

/* Ready is reported only by a plan that has nothing left to write. */
static void on_applied(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result)
{
    struct upkeep *upkeep = steps->arg;

    if (result->diagnosis.reason && !text_eq(result->diagnosis.reason, APPLY_QUOTA_IN_USE)) {
        if (upkeep->is_refused)
            plan_again_at(plan, plan->now);
        else
            report_error(plan, upkeep, result->diagnosis.reason, result->diagnosis.message);
    } else if (!steps->writes) {
        upkeep->quota = result->diagnosis;
        steps->then = on_progress;
        steps_plan(plan,
                   js_bool(upkeep->state.settings, "paused") ? delete_plan_pods : progress_plan,
                   *steps);
    }
}

static void apply(struct plan *plan, struct upkeep *upkeep)
{
    const struct caches *caches = upkeep->caches;
    const struct desired_state *state = &upkeep->state;
    const struct lifecycle tenant = {
        obj_name(state->cluster),           state->namespace, state->key,
        caches_objects(caches, state->key), state->settings,  desired_state_objects(state),
        caches->policy->namespace_labels};
    const char *refusal = plan_any_refusal(plan);

    /* A write that is refused ends the plan, so this comes first. */
    upkeep->is_refused = refusal && !plan_refusal(plan, caches->clusters, state->key, "status");
    if (upkeep->is_refused)
        report_error(plan, upkeep, STEPS_REFUSED, refusal);
    steps_plan(plan, apply_plan,
               (struct steps){caches, tenant, state->cluster, .put = put, .then = on_applied,
                              .arg = upkeep});
}

static void on_withdrawals(struct plan *plan, void *arg, const struct host_survey *survey)
{
    struct upkeep *upkeep = arg;
    AUTO_BUF struct buf message = {0};

    if (!survey->failure && !js_len(survey->findings, "losses")) {
        apply(plan, upkeep);
        return;
    }
    buf_printf(&message,
               "the new image waits for the settings below, in the spec or in refreshed defaults, "
               "or for the annotation " ANNOTATION_FORCE "=%s",
               js_str(upkeep->state.settings, "image"));
    JS_EACH (loss, js_get(survey->findings, "losses"))
        buf_printf(&message, ". %s", js_str(loss, ""));
    if (survey->failure)
        buf_printf(&message, ". What it would withdraw is not all known: %s", survey->failure);
    /* No watch here reports the tenant's copies. */
    plan_again_at(plan, plan->now + (host_survey_may_pass(survey) ? 5 * SECOND : MINUTE));
    report_error(plan, upkeep, "UpgradeHeld", buf_scratch(&message));
}

void upkeep_plan(struct plan *plan, const struct caches *caches, const struct desired_state *state)
{
    struct upkeep *upkeep =
        SCRATCH_NEW(struct upkeep, caches, *state,
                    {obj_name(state->cluster), state->namespace, state->before, state->settings});

    if (state->before && withdrawals_moves_image(&upkeep->change) &&
        !text_eq(obj_annotation(state->cluster, ANNOTATION_FORCE),
                 js_str(state->settings, "image")))
        host_survey_plan(plan, caches->host,
                         (struct host_survey){withdrawals_find, &upkeep->change}, on_withdrawals,
                         upkeep);
    else
        apply(plan, upkeep);
}
