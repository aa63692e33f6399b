#include "sync/to_host/deletion.h"

#include "reconcile/finalizer.h"
#include "sync/copy.h"
#include "sync/from_host/stand_in.h"

void deletion_plan_finalizer(struct plan *plan, const struct down *down, const json_t *original)
{
    json_t *desired = js_copy(original);

    if (!down->kind.precious || obj_deleting(original))
        return;
    obj_set_finalizer(desired, FINALIZER_HOST_COPY, true);
    plan_update(plan, down->pair.tenant, original, desired, .owned = "metadata.finalizers",
                .optional = true);
}

/* An object also leaves the cache when an older store is listed, but then it was not Terminating.
 */
void deletion_note(struct down *down, const struct cache_event *event)
{
    if (scan_get(event->before, "metadata.deletionTimestamp").len &&
        cache_event_changed(event, "metadata.uid") && !map_get(&down->departed, event->key))
        map_put(&down->departed, event->key, xstrdup(scan_str(event->before, "metadata.uid")));
}

/* Other finalizers may stand for a pod or a controller that still needs the copy. */
static bool is_due(const json_t *original)
{
    return obj_deleting(original) && obj_has_finalizer(original, FINALIZER_HOST_COPY) &&
           js_len(original, "metadata.finalizers") == 1;
}

bool deletion_was_seen(const struct down *down, const json_t *copy)
{
    const char *key = copy_origin(down->syncer, copy);
    const json_t *original = cache_get(down->pair.tenant, key);

    if (copy_is_of(copy, original))
        return is_due(original);
    return map_get(&down->departed, key) &&
           text_eq(map_get(&down->departed, key), obj_annotation(copy, ANNOTATION_UID));
}

enum outcome {
    NOTHING_TO_DO,
    KEPT,
    DELETED
};

static enum outcome plan_copy(struct plan *plan, const struct down *down, const char *key,
                              const char *uid, const json_t *subject)
{
    const json_t *copy = uid ? down_find_copy(down->syncer, down->pair.host, key, uid) : NULL;

    if (!copy || obj_deleting(copy) || copy_is_foreign(plan, down->syncer, copy, NULL) ||
        !copy_may_delete(down->syncer, copy) || stand_in_is_released(down, copy))
        return NOTHING_TO_DO;
    if (stand_in_plan_keeping(plan, down, copy, subject))
        return KEPT;
    plan_delete(plan, down->pair.host, copy, .subject = subject, .if_unchanged = true);
    return DELETED;
}

bool deletion_plan(struct plan *plan, struct down *down, const char *key, const json_t *original)
{
    enum outcome earlier = plan_copy(plan, down, key, map_get(&down->departed, key), original);

    if (earlier == NOTHING_TO_DO)
        free(map_remove(&down->departed, key));
    if (!is_due(original))
        return earlier == DELETED;
    plan_copy(plan, down, key, obj_uid(original), original);
    finalizer_plan(plan, down->pair.tenant, original, FINALIZER_HOST_COPY, false);
    return true;
}

void deletion_plan_without_host(struct plan *plan, struct cache *cache, const json_t *object)
{
    if (obj_deleting(object))
        finalizer_plan(plan, cache, object, FINALIZER_HOST_COPY, false);
}
