#include "sync/to_host/deletion_plan.h"

#include "reconcile/finalizer.h"
#include "sync/copy.h"
#include "sync/from_host/stand_in.h"
#include "sync/to_host/deletion.h"

enum outcome {
    NOTHING_TO_DO,
    KEPT,
    DELETED
};

static enum outcome plan_copy(struct plan *plan, const struct to_host *to_host, const char *key,
                              const char *uid, const json_t *subject)
{
    const json_t *copy =
        uid ? to_host_find_copy(to_host->syncer, to_host->pair.host, key, uid) : NULL;

    if (!copy || obj_deleting(copy) || copy_is_foreign(plan, to_host->syncer, copy, NULL) ||
        !copy_may_delete(to_host->syncer, copy) || stand_in_is_released(to_host, copy))
        return NOTHING_TO_DO;
    if (stand_in_plan_keeping(plan, to_host, copy, subject))
        return KEPT;
    plan_delete(plan, to_host->pair.host, copy, .subject = subject, .if_unchanged = true);
    return DELETED;
}

bool deletion_plan(struct plan *plan, struct to_host *to_host, const char *key,
                   const json_t *original)
{
    enum outcome earlier =
        plan_copy(plan, to_host, key, map_get(&to_host->departed, key), original);

    if (earlier == NOTHING_TO_DO)
        free(map_remove(&to_host->departed, key));
    if (!deletion_is_due(original))
        return earlier == DELETED;
    plan_copy(plan, to_host, key, obj_uid(original), original);
    finalizer_plan(plan, to_host->pair.tenant, original, FINALIZER_HOST_COPY, false);
    return true;
}
