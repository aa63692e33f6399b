/* PodDisruptionBudgets, which hold back the host's evictions. Each side computes its own status. */
#include "sync/kinds/down.h"
#include "sync/kinds/kinds.h"
#include "sync/selectors.h"

static void translate(struct passage *passage)
{
    const json_t *budget = passage->original;

    js_set(
        passage->copy, "spec.selector",
        selector_to_host(passage->syncer, js_get(budget, "spec.selector"), obj_namespace(budget)));
    if (json_is_integer(js_get(budget, "spec.minAvailable")) ||
        (!js_get(budget, "spec.minAvailable") && !js_get(budget, "spec.maxUnavailable")))
        return;
    /* Host pods have no controllers to give a scale, so the tenant's arithmetic is sent. */
    js_del(passage->copy, "spec.maxUnavailable");
    js_set_int(passage->copy, "spec.minAvailable", js_int(budget, "status.desiredHealthy"));
    passage->waits =
        js_int(budget, "status.observedGeneration") < js_int(budget, "metadata.generation");
}

void budgets_start(struct syncer *syncer)
{
    down_start(syncer, (struct down_kind){&RES_DISRUPTION_BUDGETS, translate});
}
