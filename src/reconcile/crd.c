#include "reconcile/crd.h"

const char *crd_name(const struct resource *resource)
{
    return scratch_printf("%s.%s", resource->plural, key_namespace(resource->api_version));
}

void crd_install_with(struct plan *plan, struct cache *cache, const json_t *current,
                      const json_t *wanted, struct action_options options)
{
    if (!current) {
        plan_create(plan, cache, wanted);
        return;
    }

    json_t *desired = js_copy(current);
    json_object_update(js_ensure(desired, "metadata"), js_get(wanted, "metadata"));
    json_object_update(js_ensure(desired, "spec"), js_get(wanted, "spec"));
    options.owned = "metadata.labels metadata.annotations spec";
    plan_update_with(plan, cache, current, desired, &options);
}
