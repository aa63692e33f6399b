#include "sync/copy_plan.h"

#include "sync/copy.h"
#include "sync/marks.h"

void copy_plan(struct plan *plan, const struct syncer *syncer, struct cache *cache,
               const json_t *copy, json_t *wanted, const char *owned, const json_t *subject)
{
    if (marks_plan_repair(
            plan, (struct marks_repair){syncer, cache, copy, wanted, wanted ? subject : NULL}) ||
        copy_is_foreign(plan, syncer, copy, wanted ? subject : NULL) || obj_deleting(copy))
        return;
    if (copy && wanted) {
        json_t *desired = js_copy(copy);

        js_copy_fields(desired, wanted, owned);
        copy_merge_metadata(desired, wanted);
        plan_update(plan, cache, copy, desired, .owned = scratch_printf(COPY_METADATA " %s", owned),
                    .subject = subject);
    } else if (wanted) {
        copy_record_keys(wanted);
        plan_create(plan, cache, wanted, .owned = owned, .overlaid = COPY_METADATA,
                    .subject = subject);
    } else if (copy && copy_may_delete(syncer, copy)) {
        plan_delete(plan, cache, copy, .subject = subject);
    }
}
