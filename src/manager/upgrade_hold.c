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
    struct desired_state desired_state;
    struct tenant_change change;
};

static json_t *find_withdrawals(struct host_survey *host_survey, const void *arg)
{
    return withdrawals_find(host_survey, &((const struct move *)arg)->change);
}

static void on_withdrawals(struct plan *plan, void *arg, const struct host_survey *host_survey)
{
    const struct move *move = arg;
    AUTO_BUF struct buf message = {0};

    if (!host_survey->failure && !js_len(host_survey->findings, "losses")) {
        apply_plan(plan, move->caches, &move->desired_state);
        return;
    }
    buf_printf(&message,
               "the new image waits for the settings below, in the spec or in refreshed defaults, "
               "or for the annotation " ANNOTATION_FORCE "=%s",
               js_str(move->desired_state.settings, "image"));
    JS_EACH (loss, js_get(host_survey->findings, "losses"))
        buf_printf(&message, ". %s", js_str(loss, ""));
    if (host_survey->failure)
        buf_printf(&message, ". What it would withdraw is not all known: %s", host_survey->failure);
    plan_again_at(plan, plan->now + (host_survey->may_pass ? 5 * SECOND : LOOK_AGAIN));
    vc_status_plan(plan, move->caches, &move->desired_state,
                   (struct vc_status){"Error", "UpgradeHeld", scratch_strdup(buf_str(&message))});
}

void upgrade_hold_plan(struct plan *plan, const struct caches *caches,
                       const struct desired_state *desired_state)
{
    struct move *move = scratch_alloc(sizeof *move);

    *move = (struct move){caches,
                          *desired_state,
                          {obj_name(desired_state->cluster), desired_state->namespace,
                           desired_state->before, desired_state->settings}};
    if (desired_state->before && withdrawals_moves_image(&move->change) &&
        !text_eq(obj_annotation(desired_state->cluster, ANNOTATION_FORCE),
                 js_str(desired_state->settings, "image")))
        host_survey_plan(plan, caches->host, find_withdrawals, move, on_withdrawals);
    else
        apply_plan(plan, caches, desired_state);
}
