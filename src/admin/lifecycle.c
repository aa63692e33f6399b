#include "admin/lifecycle.h"

#include "spec/objects.h"

void lifecycle_add(struct lifecycle_plan *plan, struct lifecycle_step step)
{
    struct lifecycle_step **end = plan->last ? &plan->last->next : &plan->steps;

    plan->last = *end = scratch_memdup(&step, sizeof step);
}

void lifecycle_remove(struct lifecycle_plan *plan, const char *stage,
                      const struct resource *resource, const json_t *object)
{
    if (!json_is_object(object))
        return;
    if (!obj_deleting(object))
        lifecycle_add(plan, (struct lifecycle_step){STEP_DELETE, resource, object});
    plan->stage = stage;
    plan->left = session_describe(resource, object);
}

bool lifecycle_holds_state(const json_t *object)
{
    return objects_resource(object) == &RES_CLAIMS ||
           (objects_resource(object) == &RES_CONFIG_MAPS && text_eq(obj_name(object), OWN_VOLUMES));
}
