#include "sync/to_host/deletion.h"

#include "reconcile/finalizer.h"
#include "sync/copy.h"

void deletion_plan_finalizer(struct plan *plan, const struct to_host *to_host,
                             const json_t *original)
{
    json_t *desired = js_copy(original);

    if (!to_host->kind.precious || obj_deleting(original))
        return;
    obj_set_finalizer(desired, FINALIZER_HOST_COPY, true);
    plan_update(plan, to_host->pair.tenant, original, desired, .owned = "metadata.finalizers",
                .optional = true);
}

/* An object also leaves the cache when an older store is listed, but then it was not Terminating.
 */
void deletion_note(struct to_host *to_host, const struct cache_event *event)
{
    if (scan_get(event->before, "metadata.deletionTimestamp").len &&
        cache_event_changed(event, "metadata.uid") && !map_get(&to_host->departed, event->key))
        map_put(&to_host->departed, event->key, xstrdup(scan_str(event->before, "metadata.uid")));
}

/* Other finalizers may stand for a pod or a controller that still needs the copy. */
bool deletion_is_due(const json_t *original)
{
    return obj_deleting(original) && obj_has_finalizer(original, FINALIZER_HOST_COPY) &&
           js_len(original, "metadata.finalizers") == 1;
}

bool deletion_was_seen(const struct to_host *to_host, const json_t *copy)
{
    const char *key = copy_origin(to_host->syncer, copy);
    const json_t *original = cache_get(to_host->pair.tenant, key);

    if (copy_is_of(copy, original))
        return deletion_is_due(original);
    return map_get(&to_host->departed, key) &&
           text_eq(map_get(&to_host->departed, key), obj_annotation(copy, ANNOTATION_UID));
}

void deletion_plan_without_host(struct plan *plan, struct cache *cache, const json_t *object)
{
    if (obj_deleting(object))
        finalizer_plan(plan, cache, object, FINALIZER_HOST_COPY, false);
}
