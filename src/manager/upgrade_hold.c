#include "manager/upgrade_hold.h"

#include "admin/withdrawals.h"
#include "base/buf.h"
#include "manager/apply.h"
#include "manager/status.h"
#include "spec/objects.h"

/* On a VirtualCluster: the image to which it moves, whatever that withdraws. */
#define ANNOTATION_FORCE NAMES_DOMAIN "/force"
/* No watch here reports the tenant's copies. */
#define LOOK_AGAIN MINUTE

struct move {
    const struct caches *caches;
    struct desired_state state;
    struct tenant_change change;
};

static json_t *find_withdrawals(struct host_survey *survey, const void *arg)
{
    return withdrawals_find(survey, &((const struct move *)arg)->change);
}

static void on_withdrawals(struct plan *plan, void *arg, const struct host_survey *survey)
{
    const struct move *move = arg;
    AUTO_BUF struct buf message = {0};

    if (!survey->failure && !js_len(survey->findings, "losses")) {
        apply_plan(plan, move->caches, &move->state);
        return;
    }
    buf_printf(&message,
               "the new image waits for the settings below, in the spec or in refreshed defaults, "
               "or for the annotation " ANNOTATION_FORCE "=%s",
               js_str(move->state.settings, "image"));
    JS_EACH (loss, js_get(survey->findings, "losses"))
        buf_printf(&message, ". %s", js_str(loss, ""));
    if (survey->failure)
        buf_printf(&message, ". What it would withdraw is not all known: %s", survey->failure);
    plan_again_at(plan, plan->now + (survey->may_pass ? 5 * SECOND : LOOK_AGAIN));
    vc_status_plan(plan, move->caches, &move->state,
                   (struct vc_status){"Error", "UpgradeHeld", scratch_strdup(buf_str(&message))});
}

void upgrade_hold_plan(struct plan *plan, const struct caches *caches,
                       const struct desired_state *state)
{
    struct move *move = scratch_alloc(sizeof *move);

    *move =
        (struct move){caches,
                      *state,
                      {obj_name(state->cluster), state->namespace, state->before, state->settings}};
    if (state->before && withdrawals_moves_image(&move->change) &&
        !text_eq(obj_annotation(state->cluster, ANNOTATION_FORCE),
                 js_str(state->settings, "image")))
        host_survey_plan(plan, caches->host, find_withdrawals, move, on_withdrawals);
    else
        apply_plan(plan, caches, state);
}
