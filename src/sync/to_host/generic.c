#include "sync/to_host/generic.h"

#include "admission/admission.h"
#include "sync/copy.h"
#include "sync/from_host/issued_secrets.h"
#include "sync/marks.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/deletion.h"
#include "sync/to_host/mounted.h"
#include "sync/to_host/storage/rebind.h"

#include <string.h>

static struct passage translate(const struct down *down, const json_t *original,
                                const json_t *stored)
{
    struct passage passage = {down->syncer,
                              &down->kind,
                              original,
                              stored,
                              down->stand_ins
                                  ? rebind_new_copy(down, original, stored)
                                  : copy_new(down->syncer, down->kind.resource, original),
                              .owned = "spec",
                              .down = down};

    copy_add_labels(passage.copy, original);
    js_set(passage.copy, "spec", js_copy(js_get(original, "spec")));
    down->kind.translate(&passage);
    return passage;
}

static void index_by_uid(const json_t *copy, json_t *values)
{
    if (obj_annotation(copy, ANNOTATION_UID))
        json_array_append(values, js_string(obj_annotation(copy, ANNOTATION_UID)));
}

json_t *down_find_copy(const struct syncer *syncer, struct cache *host, const char *key,
                       const char *uid)
{
    JS_EACH (copy, cache_index_list(cache_index(host, index_by_uid), uid))
        if (text_eq(copy_origin(syncer, copy), key))
            return copy;
    return NULL;
}

json_t *down_copy_of(const struct down *down, const json_t *original)
{
    return down_find_copy(down->syncer, down->pair.host, obj_key(original), obj_uid(original));
}

json_t *down_original_of(const struct down *down, const json_t *copy)
{
    const char *key = copy_origin(down->syncer, copy);
    json_t *original = key ? cache_get(down->pair.tenant, key) : NULL;

    return copy_is_of(copy, original) ? original : NULL;
}

static void confirm_original_gone(struct plan *plan, const struct down *down, const char *key)
{
    /* With its namespace, even a kind that is no longer served can be proven gone. */
    if (cache_has(down->syncer->namespaces, key_namespace(key)))
        plan_confirm_gone(plan, down->pair.tenant, key, NULL);
    else
        plan_confirm_gone(plan, down->syncer->namespaces, key_namespace(key), NULL);
}

/* False if `original` can have a copy under another name. */
static bool plan_precious_leftover(struct plan *plan, const struct down *down,
                                   const json_t *original, const json_t *copy)
{
    if (obj_deleting(copy) && text_eq(copy_origin(down->syncer, copy), obj_key(original)))
        return true;
    if (down->stand_ins && text_eq(obj_annotation(copy, ANNOTATION_STORE), down->syncer->store))
        return false;
    plan_warn(plan, original, "HeldForOperator",
              "The host still has %s from an earlier %s of this name. The host's operator can "
              "delete it, or hand it over by setting its annotation " ANNOTATION_UID " to %s",
              obj_name(copy), down->kind.resource->kind, obj_uid(original));
    return true;
}

/* For a copy whose original is gone, or has a namesake. False if the namesake is to adopt it. */
static bool plan_leftover(struct plan *plan, const struct down *down, const char *key,
                          const json_t *original, const json_t *copy)
{
    if (obj_deleting(copy))
        return true;
    if (!copy_may_delete(down->syncer, copy))
        return !original;
    if (original)
        plan_confirm_current(plan, down->pair.tenant, original);
    else
        confirm_original_gone(plan, down, key);
    plan_delete(plan, down->pair.host, copy, .subject = original);
    return true;
}

static bool await_references(struct plan *plan, const struct down *down, const json_t *original)
{
    json_t *references = json_array();

    if (down->references)
        down->references(down, original, references);
    JS_EACH (reference, references) {
        const char *key = strchr(js_str(reference, ""), ' ') + 1;
        bool is_secret = text_starts(js_str(reference, ""), "Secret ");

        if (is_secret && !answers_await(plan, down->syncer, key, original))
            return false;
        mounted_await(plan, is_secret ? down->syncer->secrets : down->syncer->config_maps, key,
                      original);
    }
    return true;
}

static void add_annotations(struct plan *plan, const struct passage *passage)
{
    annotations_to_host(plan, passage->syncer, passage->copy, passage->original);
    if (passage->notice)
        plan_warn(plan, passage->original, "Narrowed", "%s", passage->notice);
}

void down_plan_create(struct plan *plan, const struct passage *passage)
{
    const struct down *down = passage->down;

    deletion_plan_finalizer(plan, down, passage->original);
    add_annotations(plan, passage);
    if (await_references(plan, down, passage->original))
        copy_plan(plan, down->syncer, down->pair.host, NULL, passage->copy, passage->owned,
                  passage->original);
}

/* True if the copy is about to change, so that its status is best left to the next plan. */
static bool plan_copy(struct plan *plan, const struct down *down, struct passage *passage)
{
    const json_t *original = passage->original, *copy = passage->stored;

    if (obj_deleting(copy) || !answers_prepare(plan, down, original))
        return false;
    if (!copy) {
        (down->kind.create ? down->kind.create : down_plan_create)(plan, passage);
        return false;
    }
    add_annotations(plan, passage);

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
        if (!down->kind.precious || passage.withdrawn)
            copy_plan(plan, down->syncer, down->pair.host, copy, NULL, "", original);
        return;
    }
    /* What a claim or a snapshot is made from is in caches that queue nothing here. */
    if (passage.waits && !passage.why && down->stand_ins)
        plan_again_at(plan, plan->now + 2 * SECOND);
    passage.lags = passage.why != NULL;
    if (!passage.why && !passage.waits && plan_copy(plan, down, &passage))
        return;
    if (copy && down->kind.reflect)
        down->kind.reflect(plan, down, &passage);
}

static void plan_without_host(struct plan *plan, const struct down *down, const json_t *original)
{
    if (obj_deleting(original))
        deletion_plan_without_host(plan, down->pair.tenant, original);
    else if (original && !translate(down, original, NULL).stays)
        plan_warn(plan, original, "NotOnHost",
                  "The host has no %s in %s, or sublet has no right to them there, so this has no "
                  "effect on the host",
                  down->kind.resource->plural, down->kind.resource->api_version);
}

static void plan_lost(struct plan *plan, const struct down *down, const json_t *original)
{
    const char *host_key = syncer_host_key(down->syncer, obj_key(original));

    if (!cache_has(down->pair.host, host_key))
        plan_confirm_gone(plan, down->pair.host, host_key, NULL);
    plan_status(plan, down->pair.tenant, original,
                json_pack("{so}", "status", down->kind.lost(original)));
    plan_warn(plan, original, "Lost",
              "Its copy on the host is gone, and is not made again without its data");
}

/* `other` is whatever the host has under the usual name of its copy. */
static void plan_precious(struct plan *plan, struct down *down, const char *key,
                          const json_t *original, const json_t *other)
{
    const json_t *copy = original ? down_copy_of(down, original) : NULL;

    if (deletion_plan(plan, down, key, original) || !original ||
        (!copy && obj_deleting(original)) || copy_is_foreign(plan, down->syncer, copy, original) ||
        rebind_plan(plan, down, original, copy))
        return;
    if (copy)
        deletion_plan_finalizer(plan, down, original);
    else if (other && (copy_is_foreign(plan, down->syncer, other, original) ||
                       plan_precious_leftover(plan, down, original, other)))
        return;
    if (!copy && down->kind.was_bound && down->kind.was_bound(down->syncer, original))
        plan_lost(plan, down, original);
    else
        plan_original(plan, down, original, copy);
}

static void plan_down(struct plan *plan, void *context, const char *key)
{
    struct down *down = context;
    const json_t *original = cache_get(down->pair.tenant, key);
    const json_t *copy = cache_get(down->pair.host, syncer_host_key(down->syncer, key));

    if (cache_state(down->pair.host) == CACHE_UNAVAILABLE) {
        plan_without_host(plan, down, original);
        return;
    }
    if (marks_plan_repair_of(plan, down->syncer, down->pair.host, copy, original))
        return;
    if (down->kind.precious) {
        plan_precious(plan, down, key, original, copy);
        return;
    }
    if (copy_is_foreign(plan, down->syncer, copy, original))
        return;
    if (copy && !copy_is_of(copy, original) && plan_leftover(plan, down, key, original, copy))
        return;
    if (original && (copy || !obj_deleting(original)))
        plan_original(plan, down, original, copy);
}

static void on_original(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct down *down = context;

    if (down->kind.precious)
        deletion_note(down, event);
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
                          reconciler_new(syncer->executor, "sublet/to-host", plan_down, down)};
    cache_index(down->pair.host, index_by_uid);
    reconciler_watch_optional(down->reconciler, down->pair.tenant, on_original);
    reconciler_watch_optional(down->reconciler, down->pair.host, on_copy);
    reconciler_needs(down->reconciler, syncer->namespaces);
    cache_subscribe(down->pair.host, (struct cache_listener){NULL, on_host_state, down});
    executor_on_free(syncer->executor, stop, down);
    if (kind.hook)
        register_hook(down);
    return down;
}
