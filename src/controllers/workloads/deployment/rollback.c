/* The annotation by which old clients ask the controller to undo a rollout. */
#include "controllers/lib/template.h"
#include "controllers/workloads/deployment/rollout.h"

#include <inttypes.h>

static int64_t revision_of(const struct rollout_set *set)
{
    return rollout_annotation(set, REVISION, 0);
}

/* Revision 0 stands for the one before the Deployment's own. */
static const struct rollout_set *find_revision(const struct rollout *rollout, int64_t revision)
{
    const struct rollout_set *found = NULL;

    ROLLOUT_EACH (set, rollout) {
        bool is_better = revision ? revision_of(set) == revision
                                  : set != rollout->current &&
                                        revision_of(set) > (found ? revision_of(found) : 0);

        if (is_better)
            found = set;
    }
    return found;
}

/* Its annotations too, or the set would inherit the newer ones, such as the change's cause. */
static void take_over(json_t *desired, const json_t *set)
{
    const json_t *own = js_get(desired, "metadata.annotations");

    js_copy_fields(desired, set, "spec.template");
    obj_set_label(js_get(desired, "spec.template"), TEMPLATE_HASH_LABEL, NULL);
    js_del(desired, "metadata.annotations");
    JS_EACH_KEY (key, value, own)
        if (text_among(key, NOT_INHERITED))
            obj_set_annotation(desired, key, js_str(value, ""));
    JS_EACH_KEY (key, value, js_get(set, "metadata.annotations"))
        if (!text_among(key, NOT_INHERITED))
            obj_set_annotation(desired, key, js_str(value, ""));
}

bool rollout_roll_back(const struct rollout *rollout)
{
    const json_t *deployment = rollout->deployment;
    const char *asked = obj_annotation(deployment, ROLLBACK_TO);
    int64_t revision;

    if (!asked || !text_to_int(asked, &revision))
        return false;

    const struct rollout_set *target = find_revision(rollout, revision);
    json_t *desired = js_pick(deployment, "metadata.annotations spec.template");
    obj_set_annotation(desired, ROLLBACK_TO, NULL);
    if (target && target != rollout->current)
        take_over(desired, target->stored);
    if (!plan_update(rollout->plan, rollout->refs->owners, deployment, desired,
                     .owned = "metadata.annotations spec.template", .shared = true))
        return false;

    if (!target)
        plan_event(rollout->plan, deployment, "Warning", "DeploymentRollbackRevisionNotFound",
                   revision ? "Unable to find the revision to rollback to."
                            : "Unable to find last revision.");
    else if (target == rollout->current)
        plan_event(rollout->plan, deployment, "Warning", "DeploymentRollbackTemplateUnchanged",
                   "The rollback revision contains the same template as current deployment \"%s\"",
                   obj_name(deployment));
    else
        plan_event(rollout->plan, deployment, "Normal", "DeploymentRollback",
                   "Rolled back deployment \"%s\" to revision %" PRId64, obj_name(deployment),
                   revision_of(target));
    return true;
}
