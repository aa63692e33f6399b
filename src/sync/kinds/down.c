#include "sync/kinds/down.h"

#include "reconcile/admission.h"
#include "sync/annotations.h"
#include "sync/copy.h"
#include "sync/marks.h"
#include "sync/mounted.h"

#include <string.h>

static struct passage translate(const struct down *down, const json_t *original,
                                const json_t *stored)
{
    struct passage passage = {down->syncer,
                              &down->kind,
                              original,
                              stored,
                              copy_new(down->syncer, down->kind.resource, original),
                              .owned = "spec"};

    copy_add_labels(passage.copy, original);
    js_set(passage.copy, "spec", js_copy(js_get(original, "spec")));
    down->kind.translate(&passage);
    return passage;
}

json_t *down_copy_of(const struct down *down, const json_t *original)
{
    json_t *copy = cache_get(down->pair.host, syncer_host_key(down->syncer, obj_key(original)));

    return copy_origin(down->syncer, copy) && copy_is_of(copy, original) ? copy : NULL;
}

static void confirm_original_gone(struct plan *plan, const struct down *down, const char *key)
{
    /* With its namespace, even a kind that is no longer served can be proven gone. */
    if (cache_has(down->syncer->namespaces, key_namespace(key)))
        plan_confirm_gone(plan, down->pair.tenant, key, NULL);
    else
        plan_confirm_gone(plan, down->syncer->namespaces, key_namespace(key), NULL);
}

/* For a copy whose original is gone, or has a namesake. False if the namesake is to adopt it. */
static bool plan_leftover(struct plan *plan, const struct down *down, const char *key,
                          const json_t *original, const json_t *copy)
{
    bool seen_deleted =
        text_eq(map_get(&down->departed, key), obj_annotation(copy, ANNOTATION_UID));

    if (obj_deleting(copy))
        return true;
    if (original && down->kind.precious && !seen_deleted) {
        plan_warn(plan, original, "HeldForOperator",
                  "The host still has %s from an earlier %s of this name. The host's operator can "
                  "delete it, or hand it over by setting its annotation " ANNOTATION_UID " to %s",
                  obj_name(copy), down->kind.resource->kind, obj_uid(original));
        return true;
    }
    if (!copy_may_delete(down->syncer, copy))
        return !original;
    if (!seen_deleted && original)
        plan_confirm_current(plan, down->pair.tenant, original);
    else if (!seen_deleted)
        confirm_original_gone(plan, down, key);
    plan_delete(plan, down->pair.host, copy, .subject = original);
    return true;
}

static void await_references(struct plan *plan, const struct down *down, const json_t *original)
{
    json_t *references = json_array();

    if (down->references)
        down->references(down, original, references);
    JS_EACH (reference, references) {
        const char *text = js_str(reference, "");

        mounted_await(
            plan, text_starts(text, "Secret ") ? down->syncer->secrets : down->syncer->config_maps,
            strchr(text, ' ') + 1, original);
    }
}

/* True if the copy is about to change, so that its status is best left to the next plan. */
static bool plan_copy(struct plan *plan, const struct down *down, struct passage *passage)
{
    const json_t *original = passage->original, *copy = passage->stored;

    annotations_to_host(plan, down->syncer, passage->copy, original);
    if (passage->notice)
        plan_warn(plan, original, "Narrowed", "%s", passage->notice);
    if (!copy)
        await_references(plan, down, original);
    if (!copy || obj_deleting(copy)) {
        copy_plan(plan, down->syncer, down->pair.host, copy, passage->copy, passage->owned,
                  original);
        return false;
    }

    json_t *desired = js_copy(copy);
    js_copy_fields(desired, passage->copy, passage->owned);
    copy_merge_metadata(desired, passage->copy);
    /* Optional, so that status keeps flowing while the host refuses a change. */
    if (!plan_update(plan, down->pair.host, copy, desired, .subject = original, .optional = true,
                     .owned = scratch_printf(COPY_METADATA " %s", passage->owned)))
        return false;
    passage->lags = plan_refusal(plan, down->pair.host, obj_key(copy), NULL) != NULL;
    return !passage->lags;
}

static void plan_original(struct plan *plan, const struct down *down, const json_t *original,
                          const json_t *copy)
{
    struct passage passage = translate(down, original, copy);

    if (passage.why && !passage.stays)
        plan_warn(plan, original, "Forbidden", "%s: %s", passage.field, passage.why);
    if (passage.stays || (passage.why && (!down->kind.precious || passage.withdrawn))) {
        copy_plan(plan, down->syncer, down->pair.host, copy, NULL, "", original);
        return;
    }
    passage.lags = passage.why != NULL;
    if (!passage.why && !passage.waits && plan_copy(plan, down, &passage))
        return;
    if (copy && down->kind.reflect)
        down->kind.reflect(plan, down, &passage);
}

static void plan_without_host(struct plan *plan, const struct down *down, const json_t *original)
{
    if (original && !translate(down, original, NULL).stays)
        plan_warn(plan, original, "NotOnHost",
                  "The host has no %s in %s, or sublet has no right to them there, so this has no "
                  "effect on the host",
                  down->kind.resource->plural, down->kind.resource->api_version);
}

static void plan_down(struct plan *plan, void *context, const char *key)
{
    struct down *down = context;
    const char *host_key = syncer_host_key(down->syncer, key);
    const json_t *original = cache_get(down->pair.tenant, key);
    const json_t *copy = cache_get(down->pair.host, host_key);

    if (!text_eq(map_get(&down->departed, key), obj_annotation(copy, ANNOTATION_UID)))
        free(map_remove(&down->departed, key));
    if (cache_state(down->pair.host) == CACHE_UNAVAILABLE) {
        plan_without_host(plan, down, original);
        return;
    }
    if (marks_plan_repair_of(plan, down->syncer, down->pair.host, copy, original))
        return;
    if (copy_is_foreign(plan, down->syncer, copy, original))
        return;
    if (copy && !copy_is_of(copy, original) && plan_leftover(plan, down, key, original, copy))
        return;
    if (!original || (!copy && obj_deleting(original)))
        return;
    if (!copy && down->kind.was_bound && down->kind.was_bound(down->syncer, original)) {
        plan_confirm_gone(plan, down->pair.host, host_key, NULL);
        plan_status(plan, down->pair.tenant, original,
                    json_pack("{so}", "status", down->kind.lost(original)));
        plan_warn(plan, original, "Lost",
                  "Its copy on the host is gone, and is not made again without its data");
        return;
    }
    plan_original(plan, down, original, copy);
}

static void on_original(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct down *down = context;
    const char *uid = scan_str(event->before, "metadata.uid");
    bool was_leaving = scan_get(event->before, "metadata.deletionTimestamp").len;
    bool replaced = !text_eq(uid, scan_str(event->after, "metadata.uid"));

    if ((!event->after.len || (was_leaving && replaced)) && !map_get(&down->departed, event->key))
        map_put(&down->departed, event->key, xstrdup(uid));
    reconciler_enqueue(reconciler, event->key);
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    copy_enqueue_origin(reconciler, ((struct down *)context)->syncer, event);
}

static void on_host_state(void *arg)
{
    SCRATCH;
    const struct down *down = arg;

    reconciler_enqueue_all(down->reconciler, cache_keys(down->pair.tenant, NULL));
}

/* An object that broke a rule already may still change, or it could not even be finalized. */
static void admit(void *arg, struct admission_call *call, const json_t *request)
{
    const json_t *old = js_get(request, "oldObject");
    json_t *object = js_copy(js_get(request, "object"));

    js_set(object, "metadata.namespace", js_get(request, "namespace"));

    struct passage now = translate(arg, object, NULL);
    passage_warn(&now, call);
    if (!now.why || now.stays || now.lacks_grant)
        return;

    struct passage before = old ? translate(arg, old, NULL) : (struct passage){0};
    if (!text_eq(before.field, now.field) || !text_eq(before.why, now.why))
        admission_deny(call, now.field, now.why);
}

static void register_hook(struct down *down)
{
    const struct resource *resource = down->kind.resource;
    const char *slash = strchr(resource->api_version, '/');
    size_t len = slash ? (size_t)(slash - resource->api_version) : 0;
    char *group =
        memcpy(executor_alloc(down->syncer->executor, len + 1), resource->api_version, len);

    admission_register(down->syncer->admission, &(struct admission_hook){
                                                    .name = down->kind.hook,
                                                    .group = slash ? group : NULL,
                                                    .version = slash ? slash + 1 : NULL,
                                                    .resources = resource->plural,
                                                    .handler = admit,
                                                    .arg = down,
                                                });
}

void down_add_references(struct down *down, cache_index_with_fn *references)
{
    down->references = references;
    mounted_add_users_with(down->syncer->secrets, down->pair, references, down);
    mounted_add_users_with(down->syncer->config_maps, down->pair, references, down);
}

static void stop(void *arg)
{
    struct down *down = arg;

    cache_unsubscribe(down->pair.host, down);
    map_clear(&down->departed, free);
}

struct down *down_start(struct syncer *syncer, struct down_kind kind)
{
    struct down *down = executor_alloc(syncer->executor, sizeof *down);

    *down = (struct down){syncer, kind, syncer_pair(syncer, kind.resource),
                          reconciler_new(syncer->executor, "sublet", plan_down, down)};
    reconciler_watch_optional(down->reconciler, down->pair.tenant, on_original);
    reconciler_watch_optional(down->reconciler, down->pair.host, on_copy);
    reconciler_needs(down->reconciler, syncer->namespaces);
    cache_subscribe(down->pair.host, (struct cache_listener){NULL, on_host_state, down});
    executor_on_free(syncer->executor, stop, down);
    if (kind.hook)
        register_hook(down);
    return down;
}
