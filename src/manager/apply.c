#include "manager/planners.h"

#include "admin/lifecycle.h"
#include "admin/overlay.h"
#include "admin/withdrawals.h"
#include "base/buf.h"
#include "kube/quantity.h"
#include "manager/status.h"
#include "manager/steps.h"
#include "spec/objects.h"

#define OWNED "metadata.labels metadata.annotations data rules subjects spec"
/* On a VirtualCluster: the image to which it moves, whatever that withdraws. */
#define ANNOTATION_FORCE NAMES_DOMAIN "/force"

struct cluster_apply {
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
    if (quantity_exceeds(quantity_text(size), js_str(current, path)))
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
    const struct cluster_apply *self = steps->arg;
    const struct desired_state *state = &self->state;
    const json_t *wanted = step->object, *current = step->current;
    struct cache *cache = caches_cache(steps->caches, step->resource);
    json_t *desired;

    if (step->resource == &RES_NAMESPACES && !self->is_refused)
        vc_status_plan(plan, steps->caches, state,
                       vc_status_progress(state, "Creating", "its objects are being made"));
    /* Nothing would remove a namespace that is made for a VirtualCluster which has just gone. */
    if (step->resource == &RES_NAMESPACES)
        plan_confirm_current(plan, steps->caches->clusters, state->cluster);
    if (!current) {
        desired = step->resource != &RES_NAMESPACES
                      ? overlay_onto(json_object(), recorded_part(wanted))
                      : js_copy(wanted);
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

static void report_error(struct plan *plan, const struct cluster_apply *self, const char *reason,
                         const char *message)
{
    vc_status_plan(plan, self->caches, &self->state, (struct vc_status){"Error", reason, message});
}

static void on_progress(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result)
{
    const struct cluster_apply *self = steps->arg;

    if (self->is_refused)
        plan_again_at(plan, plan->now); /* it was of something that is no longer wanted */
    else if (self->quota.reason)
        report_error(plan, self, self->quota.reason, self->quota.message);
    else if (!steps->writes)
        vc_status_plan(plan, self->caches, &self->state,
                       vc_status_judge(self->caches, &self->state, result));
}

/* Ready is reported only by a plan that has nothing left to write. */
static void on_applied(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result)
{
    struct cluster_apply *self = steps->arg;

    if (result->diagnosis.reason && !text_eq(result->diagnosis.reason, APPLY_QUOTA_IN_USE)) {
        if (self->is_refused)
            plan_again_at(plan, plan->now);
        else
            report_error(plan, self, result->diagnosis.reason, result->diagnosis.message);
    } else if (!steps->writes) {
        self->quota = result->diagnosis;
        steps->then = on_progress;
        steps_plan(plan, js_bool(self->state.settings, "paused") ? delete_plan_pods : progress_plan,
                   *steps);
    }
}

static void apply(struct plan *plan, struct cluster_apply *self)
{
    const struct caches *caches = self->caches;
    const struct desired_state *state = &self->state;
    const struct lifecycle tenant = {state->name,
                                     state->namespace,
                                     state->key,
                                     caches_objects(caches, state->key),
                                     state->settings,
                                     desired_state_objects(state),
                                     caches->policy->namespace_labels};
    const char *refusal = plan_any_refusal(plan);

    /* A write that is refused ends the plan, so this comes first. */
    self->is_refused = refusal && !plan_refusal(plan, caches->clusters, state->key, "status");
    if (self->is_refused)
        report_error(plan, self, STEPS_REFUSED, refusal);
    steps_plan(plan, apply_plan,
               (struct steps){caches, tenant, state->cluster, .put = put, .then = on_applied,
                              .arg = self});
}

static void on_withdrawals(struct plan *plan, void *arg, const struct host_survey *survey)
{
    struct cluster_apply *self = arg;
    AUTO_BUF struct buf message = {0};

    if (!survey->failure && !js_len(survey->findings, "losses")) {
        apply(plan, self);
        return;
    }
    buf_printf(&message,
               "the new image waits for the settings below, in the spec or in refreshed defaults, "
               "or for the annotation " ANNOTATION_FORCE "=%s",
               js_str(self->state.settings, "image"));
    JS_EACH (loss, js_get(survey->findings, "losses"))
        buf_printf(&message, ". %s", js_str(loss, ""));
    if (survey->failure)
        buf_printf(&message, ". What it would withdraw is not all known: %s", survey->failure);
    /* No watch here reports the tenant's copies. */
    plan_again_at(plan, plan->now + (host_survey_may_pass(survey) ? 5 * SECOND : MINUTE));
    report_error(plan, self, "UpgradeHeld", buf_scratch(&message));
}

void cluster_apply_plan(struct plan *plan, const struct caches *caches,
                        const struct desired_state *state)
{
    struct cluster_apply *self =
        SCRATCH_NEW(struct cluster_apply, caches, *state,
                    {state->name, state->namespace, state->before, state->settings});

    if (state->before && withdrawals_moves_image(&self->change) &&
        !text_eq(obj_annotation(state->cluster, ANNOTATION_FORCE),
                 js_str(state->settings, "image")))
        host_survey_plan(plan, caches->host, (struct host_survey){withdrawals_find, &self->change},
                         on_withdrawals, self);
    else
        apply(plan, self);
}
