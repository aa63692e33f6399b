#include "reconcile/finalizer.h"

void finalizer_plan(struct plan *plan, struct cache *cache, const json_t *object,
                    const char *finalizer, bool present)
{
    json_t *desired = json_object();

    js_copy_fields(desired, object, "metadata.finalizers");
    obj_set_finalizer(desired, finalizer, present);
    plan_update(plan, cache, object, desired, .owned = "metadata.finalizers");
}
