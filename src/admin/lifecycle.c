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

json_t *lifecycle_find(struct host_survey *survey, const json_t *named)
{
    const struct resource *resource = objects_resource(named);

    if (resource->namespaced)
        return host_survey_read(survey, resource, obj_namespace(named), obj_name(named));

    bool may_read_all = true;
    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        if (!(*kind)->namespaced)
            may_read_all &= !json_is_null(
                host_survey_read(survey, *kind, NULL, obj_name(named), .need = READ_IF_ALLOWED));
    return may_read_all ? host_survey_read(survey, resource, NULL, obj_name(named)) : NULL;
}

bool lifecycle_holds_state(const json_t *object)
{
    return objects_resource(object) == &RES_CLAIMS ||
           (objects_resource(object) == &RES_CONFIG_MAPS && text_eq(obj_name(object), OWN_VOLUMES));
}
