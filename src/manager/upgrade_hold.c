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
    const struct fleet *fleet;
    struct order order;
    struct tenant_change change;
};

static json_t *find_withdrawals(struct census *census, const void *arg)
{
    return withdrawals_find(census, &((const struct move *)arg)->change);
}

static void on_withdrawals(struct plan *plan, void *arg, const struct census *census)
{
    const struct move *move = arg;
    AUTO_BUF struct buf message = {0};

    if (!census->failure && !js_len(census->findings, "losses")) {
        upkeep_plan(plan, move->fleet, &move->order);
        return;
    }
    buf_printf(&message,
               "the new image waits for the settings below, in the spec or in refreshed defaults, "
               "or for the annotation " ANNOTATION_FORCE "=%s",
               js_str(move->order.settings, "image"));
    JS_EACH (loss, js_get(census->findings, "losses"))
        buf_printf(&message, ". %s", js_str(loss, ""));
    if (census->failure)
        buf_printf(&message, ". What it would withdraw is not all known: %s", census->failure);
    plan_again_at(plan, plan->now + (census->may_pass ? 5 * SECOND : LOOK_AGAIN));
    verdict_plan(plan, move->fleet, &move->order,
                 (struct verdict){"Error", "UpgradeHeld", scratch_strdup(buf_str(&message))});
}

void hold_or_keep(struct plan *plan, const struct fleet *fleet, const struct order *order)
{
    struct move *move = scratch_alloc(sizeof *move);

    *move =
        (struct move){fleet,
                      *order,
                      {obj_name(order->cluster), order->namespace, order->before, order->settings}};
    if (order->before && withdrawals_moves_image(&move->change) &&
        !text_eq(obj_annotation(order->cluster, ANNOTATION_FORCE),
                 js_str(order->settings, "image")))
        census_plan(plan, fleet->host, find_withdrawals, move, on_withdrawals);
    else
        upkeep_plan(plan, fleet, order);
}
