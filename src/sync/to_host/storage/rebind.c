#include "sync/to_host/storage/rebind.h"

#include "sync/copy.h"
#include "sync/from_host/stand_in.h"
#include "sync/to_host/deletion.h"

#define NOBODY "-"

static void index_by_referent(const void *arg, const json_t *stand_in, json_t *values)
{
    const char *uid =
        js_str(js_get(stand_in, ((const struct stand_in_kind *)arg)->reference), "uid");

    json_array_append(values, js_string(*uid ? uid : NOBODY));
}

static struct cache_index *by_referent(const struct stand_ins *all)
{
    return cache_index_with(all->target.cache, index_by_referent, all->kind);
}

static bool is_on_offer(const struct to_host *to_host, const json_t *stand_in)
{
    const json_t *copy = stand_in_copy(to_host, obj_name(stand_in));

    return copy && from_host_source(stand_in, STAND_IN_ROLE) && !obj_deleting(copy) &&
           !obj_deleting(stand_in) && !to_host_original_of(to_host, copy);
}

json_t *rebind_choose(const struct to_host *to_host, const json_t *original)
{
    const struct stand_ins *all = to_host->stand_ins;
    json_t *offered = json_array();

    if (!all)
        return NULL;
    JS_EACH (stand_in, cache_index_list(by_referent(all), NOBODY))
        if (is_on_offer(to_host, stand_in) &&
            stand_in_is_released(to_host, stand_in_copy(to_host, obj_name(stand_in))))
            json_array_append(offered, stand_in);
    /* After a restore, a copy goes back to the original that had it then. */
    JS_EACH (stand_in, cache_index_list(by_referent(all), obj_uid(original)))
        if (is_on_offer(to_host, stand_in))
            json_array_append(offered, stand_in);
    return all->kind->choose(offered, original);
}

/* It never had a volume, and so holds nothing. */
static bool is_empty(const struct to_host *to_host, const json_t *own)
{
    return !*js_str(own, to_host->stand_ins->kind->binding) &&
           !obj_annotation(own, ANNOTATION_STAND_IN) && copy_may_delete(to_host->syncer, own);
}

static void plan_takeover(struct plan *plan, const struct to_host *to_host, const json_t *original,
                          const char *name)
{
    const json_t *copy = stand_in_copy(to_host, name);
    json_t *desired = js_copy(copy);

    if (obj_deleting(copy) || to_host_original_of(to_host, copy)) {
        plan_again_at(plan, plan->now + 2 * SECOND);
        return;
    }
    obj_set_annotation(desired, ANNOTATION_UID, obj_uid(original));
    obj_set_annotation(desired, ANNOTATION_HOLDER, obj_key(original));
    obj_set_annotation(desired, ANNOTATION_STAND_IN, name);
    obj_set_annotation(desired, ANNOTATION_REBOUND_AT, clock_format(plan->now));
    deletion_plan_finalizer(plan, to_host, original);
    plan_confirm_gone(plan, to_host->pair.tenant, copy_origin(to_host->syncer, copy),
                      obj_annotation(copy, ANNOTATION_UID));
    plan_update(plan, to_host->pair.host, copy, desired, .owned = "metadata.annotations",
                .subject = original);
}

bool rebind_plan(struct plan *plan, const struct to_host *to_host, const json_t *original,
                 const json_t *own)
{
    if (!to_host->stand_ins || obj_deleting(original) || (own && !is_empty(to_host, own)))
        return false;

    /* After a restore, the copy that was made for it may be there, though it has moved on since. */
    const char *first = scratch_printf("%s%s", to_host->stand_ins->kind->prefix, obj_uid(original));
    if (!own && stand_in_copy(to_host, first)) {
        plan_takeover(plan, to_host, original, first);
        return true;
    }

    const json_t *stand_in = rebind_choose(to_host, original);
    if (stand_in && !own) {
        plan_confirm_current(plan, to_host->stand_ins->target.cache, stand_in);
        plan_takeover(plan, to_host, original, obj_name(stand_in));
    } else if (stand_in && !obj_deleting(own)) {
        plan_delete(plan, to_host->pair.host, own, .subject = original, .if_unchanged = true);
    }
    return stand_in != NULL;
}

json_t *rebind_new_copy(const struct to_host *to_host, const json_t *original, const json_t *stored)
{
    static const char *const lasting[] = {
        ANNOTATION_NAMESPACE, ANNOTATION_NAME,     ANNOTATION_ROLE,      ANNOTATION_HOLDER,
        ANNOTATION_STAND_IN,  ANNOTATION_RETAINED, ANNOTATION_REBOUND_AT};
    const char *key = obj_key(original);
    json_t *copy = copy_new(to_host->syncer, to_host->kind.resource, original);

    if (stored) {
        js_set_str(copy, "metadata.name", obj_name(stored));
        for (size_t i = 0; i < COUNT(lasting); i++)
            obj_set_annotation(copy, lasting[i], obj_annotation(stored, lasting[i]));
    } else if (cache_has(to_host->pair.host, obj_key(copy))) {
        copy = copy_new_generated(to_host->syncer, to_host->kind.resource, key,
                                  scratch_printf("next/%s", obj_uid(original)));
        obj_set_annotation(copy, ANNOTATION_UID, obj_uid(original));
        obj_set_annotation(copy, ANNOTATION_HOLDER, key);
    }
    return copy;
}

const char *rebind_host_name(const struct syncer *syncer, const struct resource *resource,
                             const char *key)
{
    const struct pair *pair = map_get(&syncer->pairs, resource->kind);

    if (!pair || cache_state(pair->host) == CACHE_UNAVAILABLE)
        return syncer_host_name(syncer, key);
    if (cache_state(pair->host) == CACHE_LOADING || cache_state(pair->tenant) == CACHE_LOADING)
        return NULL;

    const json_t *copy = to_host_find_copy(syncer, pair->host, key,
                                           scan_str(cache_peek(pair->tenant, key), "metadata.uid"));
    if (copy)
        return obj_name(copy);
    return copy_origin(syncer, cache_get(pair->host, syncer_host_key(syncer, key)))
               ? NULL
               : syncer_host_name(syncer, key);
}

void rebind_rename_source(struct translation *translation, const char *path,
                          const struct resource *resource)
{
    const struct syncer *syncer = translation->syncer;
    const struct pair *pair = map_get(&syncer->pairs, resource->kind);

    if (!*js_str(translation->copy, path))
        return;

    const char *key =
        key_join(obj_namespace(translation->original), js_str(translation->copy, path));
    const char *name = rebind_host_name(syncer, resource, key);
    js_set_str(translation->copy, path, name);
    translation->waits |=
        !name || (pair && cache_has(pair->tenant, key) &&
                  !cache_has(pair->host, key_join(syncer->host->namespace, name)));
}

static void on_stand_in(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct to_host *to_host = context;
    const json_t *stand_in = cache_event_after(event);
    const json_t *reference = js_get(stand_in, to_host->stand_ins->kind->reference);

    reconciler_enqueue_all(reconciler, cache_index_keys(to_host->stand_ins->originals, event->key));
    if (!obj_annotation(stand_in, ANNOTATION_RELEASED))
        return;
    if (reference)
        reconciler_enqueue(reconciler,
                           key_join(js_str(reference, "namespace"), js_str(reference, "name")));
    else
        reconciler_enqueue_all(reconciler, cache_keys(to_host->pair.tenant, NULL));
}

void rebind_start(struct to_host *to_host)
{
    by_referent(to_host->stand_ins);
    reconciler_watch_optional(to_host->reconciler, to_host->stand_ins->target.cache, on_stand_in);
}
