#include "sync/to_host/generic.h"

#include "admission/admission.h"
#include "reconcile/finalizer.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/from_host/issued_secrets.h"
#include "sync/from_host/stand_in.h"
#include "sync/marks.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/deletion.h"
#include "sync/to_host/mounted.h"
#include "sync/to_host/storage/rebind.h"

#include <string.h>

static struct translation translate(const struct to_host *to_host, const json_t *original,
                                    const json_t *stored)
{
    struct translation translation = {
        to_host->syncer,
        &to_host->kind,
        original,
        stored,
        to_host->stand_ins ? rebind_new_copy(to_host, original, stored)
                           : copy_new(to_host->syncer, to_host->kind.resource, original),
        .owned = "spec",
        .to_host = to_host};

    copy_add_labels(translation.copy, original);
    js_set(translation.copy, "spec", js_copy(js_get(original, "spec")));
    to_host->kind.translate(&translation);
    return translation;
}

static void confirm_original_gone(struct plan *plan, const struct to_host *to_host, const char *key)
{
    /* With its namespace, even a kind that is no longer served can be proven gone. */
    if (cache_has(to_host->syncer->namespaces, key_namespace(key)))
        plan_confirm_gone(plan, to_host->pair.tenant, key, NULL);
    else
        plan_confirm_gone(plan, to_host->syncer->namespaces, key_namespace(key), NULL);
}

/* False if `original` can have a copy under another name. */
static bool plan_precious_leftover(struct plan *plan, const struct to_host *to_host,
                                   const json_t *original, const json_t *copy)
{
    if (obj_deleting(copy) && text_eq(copy_origin(to_host->syncer, copy), obj_key(original)))
        return true;
    if (to_host->stand_ins &&
        text_eq(obj_annotation(copy, ANNOTATION_STORE), to_host->syncer->store))
        return false;
    plan_warn(plan, original, "HeldForOperator",
              "The host still has %s from an earlier %s of this name. The host's operator can "
              "delete it, or hand it over by setting its annotation " ANNOTATION_UID " to %s",
              obj_name(copy), to_host->kind.resource->kind, obj_uid(original));
    return true;
}

/* For a copy whose original is gone, or has a namesake. False if the namesake is to adopt it. */
static bool plan_leftover(struct plan *plan, const struct to_host *to_host, const char *key,
                          const json_t *original, const json_t *copy)
{
    if (obj_deleting(copy))
        return true;
    if (!copy_may_delete(to_host->syncer, copy))
        return !original;
    if (original)
        plan_confirm_current(plan, to_host->pair.tenant, original);
    else
        confirm_original_gone(plan, to_host, key);
    plan_delete(plan, to_host->pair.host, copy, .subject = original);
    return true;
}

static bool await_references(struct plan *plan, const struct to_host *to_host,
                             const json_t *original)
{
    json_t *references = json_array();

    if (to_host->references)
        to_host->references(to_host, original, references);
    JS_EACH (reference, references) {
        const char *key = strchr(js_str(reference, ""), ' ') + 1;
        bool is_secret = text_starts(js_str(reference, ""), "Secret ");

        if (is_secret && !issued_secrets_await(plan, to_host->syncer, key, original))
            return false;
        mounted_await(plan, is_secret ? to_host->syncer->secrets : to_host->syncer->config_maps,
                      key, original);
    }
    return true;
}

static void add_annotations(struct plan *plan, const struct translation *translation)
{
    annotations_to_host(plan, translation->syncer, translation->copy, translation->original);
    if (translation->notice)
        plan_warn(plan, translation->original, "Narrowed", "%s", translation->notice);
}

void to_host_plan_create(struct plan *plan, const struct translation *translation)
{
    const struct to_host *to_host = translation->to_host;

    deletion_plan_finalizer(plan, to_host, translation->original);
    add_annotations(plan, translation);
    if (await_references(plan, to_host, translation->original))
        copy_plan(plan, to_host->syncer, to_host->pair.host, NULL, translation->copy,
                  translation->owned, translation->original);
}

/* True if the copy is about to change, so that its status is best left to the next plan. */
static bool plan_copy(struct plan *plan, const struct to_host *to_host,
                      struct translation *translation)
{
    const json_t *original = translation->original, *copy = translation->stored;

    if (obj_deleting(copy) || !issued_secrets_prepare(plan, to_host, original))
        return false;
    if (!copy) {
        (to_host->kind.create ? to_host->kind.create : to_host_plan_create)(plan, translation);
        return false;
    }
    add_annotations(plan, translation);

    json_t *desired = js_copy(copy);
    js_copy_fields(desired, translation->copy, translation->owned);
    copy_merge_metadata(desired, translation->copy);
    /* Optional, so that status keeps flowing while the host refuses a change. */
    if (!plan_update(plan, to_host->pair.host, copy, desired, .subject = original, .optional = true,
                     .owned = scratch_printf(COPY_METADATA " %s", translation->owned)))
        return false;
    translation->lags = plan_refusal(plan, to_host->pair.host, obj_key(copy), NULL) != NULL;
    return !translation->lags;
}

static void plan_original(struct plan *plan, const struct to_host *to_host, const json_t *original,
                          const json_t *copy)
{
    struct translation translation = translate(to_host, original, copy);

    if (translation.why && !translation.stays)
        plan_warn(plan, original, "Forbidden", "%s: %s", translation.field, translation.why);
    if (translation.stays ||
        (translation.why && (!to_host->kind.precious || translation.withdrawn))) {
        if (!to_host->kind.precious || translation.withdrawn)
            copy_plan(plan, to_host->syncer, to_host->pair.host, copy, NULL, "", original);
        translation.stored = NULL;
        if (to_host->kind.reflects_always)
            to_host->kind.reflect(plan, to_host, &translation);
        return;
    }
    /* What a claim or a snapshot is made from is in caches that queue nothing here. */
    if (translation.waits && !translation.why && to_host->stand_ins)
        plan_again_at(plan, plan->now + 2 * SECOND);
    translation.lags = translation.why != NULL;
    if (!translation.why && !translation.waits && plan_copy(plan, to_host, &translation))
        return;
    if ((copy || to_host->kind.reflects_always) && to_host->kind.reflect)
        to_host->kind.reflect(plan, to_host, &translation);
}

static void plan_without_host(struct plan *plan, const struct to_host *to_host,
                              const json_t *original)
{
    if (obj_deleting(original))
        deletion_plan_without_host(plan, to_host->pair.tenant, original);
    else if (original && !translate(to_host, original, NULL).stays)
        plan_warn(plan, original, "NotOnHost",
                  "The host has no %s in %s, or sublet has no right to them there, so this has no "
                  "effect on the host",
                  to_host->kind.resource->plural, to_host->kind.resource->api_version);
}

static void plan_lost(struct plan *plan, const struct to_host *to_host, const json_t *original)
{
    const char *host_key = syncer_host_key(to_host->syncer, obj_key(original));

    if (!cache_has(to_host->pair.host, host_key))
        plan_confirm_gone(plan, to_host->pair.host, host_key, NULL);
    plan_status(plan, to_host->pair.tenant, original,
                json_pack("{so}", "status", to_host->kind.lost(original)));
    plan_warn(plan, original, "Lost",
              "Its copy on the host is gone, and is not made again without its data");
}

enum outcome {
    NOTHING_TO_DO,
    KEPT,
    DELETED
};

static enum outcome plan_deleted_copy(struct plan *plan, const struct to_host *to_host,
                                      const char *key, const char *uid, const json_t *subject)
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

/* Carries out the deletion that was seen at `key` (deletion.h), if any. True if the plan should end
 * there. */
static bool plan_deletion(struct plan *plan, struct to_host *to_host, const char *key,
                          const json_t *original)
{
    enum outcome earlier =
        plan_deleted_copy(plan, to_host, key, map_get(&to_host->departed, key), original);

    if (earlier == NOTHING_TO_DO)
        free(map_remove(&to_host->departed, key));
    if (!deletion_is_due(original))
        return earlier == DELETED;
    plan_deleted_copy(plan, to_host, key, obj_uid(original), original);
    finalizer_plan(plan, to_host->pair.tenant, original, FINALIZER_HOST_COPY, false);
    return true;
}

/* `other` is whatever the host has under the usual name of its copy. */
static void plan_precious(struct plan *plan, struct to_host *to_host, const char *key,
                          const json_t *original, const json_t *other)
{
    const json_t *copy = original ? to_host_copy_of(to_host, original) : NULL;

    if (plan_deletion(plan, to_host, key, original) || !original ||
        (!copy && obj_deleting(original)) ||
        copy_is_foreign(plan, to_host->syncer, copy, original) ||
        rebind_plan(plan, to_host, original, copy))
        return;
    if (copy)
        deletion_plan_finalizer(plan, to_host, original);
    else if (other && (copy_is_foreign(plan, to_host->syncer, other, original) ||
                       plan_precious_leftover(plan, to_host, original, other)))
        return;
    if (!copy && to_host->kind.was_bound && to_host->kind.was_bound(to_host->syncer, original))
        plan_lost(plan, to_host, original);
    else
        plan_original(plan, to_host, original, copy);
}

static void plan_to_host(struct plan *plan, void *context, const char *key)
{
    struct to_host *to_host = context;
    const json_t *original = cache_get(to_host->pair.tenant, key);
    const json_t *copy = cache_get(to_host->pair.host, syncer_host_key(to_host->syncer, key));

    if (cache_state(to_host->pair.host) == CACHE_UNAVAILABLE) {
        plan_without_host(plan, to_host, original);
        return;
    }
    if (marks_plan_repair_of(plan, to_host->syncer, to_host->pair.host, copy, original))
        return;
    if (to_host->kind.precious) {
        plan_precious(plan, to_host, key, original, copy);
        return;
    }
    if (copy_is_foreign(plan, to_host->syncer, copy, original))
        return;
    if (copy && !copy_is_of(copy, original) && plan_leftover(plan, to_host, key, original, copy))
        return;
    if (original && (copy || !obj_deleting(original)))
        plan_original(plan, to_host, original, copy);
}

static void on_original(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct to_host *to_host = context;

    if (to_host->kind.precious)
        deletion_note(to_host, event);
    reconciler_enqueue(reconciler, event->key);
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    copy_enqueue_origin(reconciler, ((struct to_host *)context)->syncer, event);
}

static void on_host_state(void *arg)
{
    SCRATCH;
    const struct to_host *to_host = arg;

    reconciler_enqueue_all(to_host->reconciler, cache_keys(to_host->pair.tenant, NULL));
}

/* An object that broke a rule already may still change, or it could not even be finalized. */
static void admit(void *arg, struct admission_call *call, const json_t *request)
{
    const json_t *old = js_get(request, "oldObject");
    json_t *object = js_copy(js_get(request, "object"));

    js_set(object, "metadata.namespace", js_get(request, "namespace"));

    struct translation now = translate(arg, object, NULL);
    translation_warn(&now, call);
    if (!now.why || now.stays || now.lacks_grant)
        return;

    struct translation before = old ? translate(arg, old, NULL) : (struct translation){0};
    if (!text_eq(before.field, now.field) || !text_eq(before.why, now.why))
        admission_deny(call, now.field, now.why);
}

static void register_hook(struct to_host *to_host)
{
    const struct resource *resource = to_host->kind.resource;
    const char *slash = strchr(resource->api_version, '/');
    size_t len = slash ? (size_t)(slash - resource->api_version) : 0;
    char *group =
        memcpy(executor_alloc(to_host->syncer->executor, len + 1), resource->api_version, len);

    admission_register(to_host->syncer->admission, &(struct admission_hook){
                                                       .name = to_host->kind.hook,
                                                       .group = slash ? group : NULL,
                                                       .version = slash ? slash + 1 : NULL,
                                                       .resources = resource->plural,
                                                       .handler = admit,
                                                       .arg = to_host,
                                                   });
}

void to_host_add_references(struct to_host *to_host, cache_index_with_fn *references)
{
    to_host->references = references;
    mounted_add_users(to_host->syncer->secrets, to_host->pair, references, to_host);
    mounted_add_users(to_host->syncer->config_maps, to_host->pair, references, to_host);
}

static void stop(void *arg)
{
    struct to_host *to_host = arg;

    cache_unsubscribe(to_host->pair.host, to_host);
    map_clear(&to_host->departed, free);
}

struct to_host *to_host_start(struct syncer *syncer, struct to_host_kind kind)
{
    struct to_host *to_host = executor_alloc(syncer->executor, sizeof *to_host);

    *to_host =
        (struct to_host){syncer, kind, syncer_pair(syncer, kind.resource),
                         reconciler_new(syncer->executor, "sublet/to-host", plan_to_host, to_host)};
    to_host_copies_by_uid(to_host->pair.host);
    reconciler_watch_optional(to_host->reconciler, to_host->pair.tenant, on_original);
    reconciler_watch_optional(to_host->reconciler, to_host->pair.host, on_copy);
    reconciler_needs(to_host->reconciler, syncer->namespaces);
    cache_subscribe(to_host->pair.host, (struct cache_listener){NULL, on_host_state, to_host});
    executor_on_free(syncer->executor, stop, to_host);
    if (kind.hook)
        register_hook(to_host);
    return to_host;
}
