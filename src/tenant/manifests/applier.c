#include "tenant/manifests/applier.h"

#include "admin/overlay.h"
#include "base/digest.h"
#include "config/manifests.h"
#include "contract/names.h"
#include "kube/client.h"
#include "net/loop.h"
#include "reconcile/diff.h"

#include <string.h>

#define KEY "manifests"
/* On an object: a digest of what its manifest said of it. */
#define ANNOTATION_MANIFEST NAMES_DOMAIN "/manifest"
/* On the record, whose data names the manifests that were applied once. */
#define ANNOTATION_STARTED NAMES_DOMAIN "/started"

/* Before a problem is told. A new CRD is not served at once, and a webhook's pod takes longer. */
#define PATIENCE (3 * SECOND)
#define PATIENCE_WITH_SERVERS (2 * MINUTE)

enum {
    DIGEST_DIGITS = 16,
    MAX_MESSAGE = 500
};

struct item {
    const char *manifest, *text;
    bool once;
    bool is_due;
    bool was_written, is_contested; /* the executor may give way to another writer for a while */
    struct resource resource;       /* with `cache`, once the server has the kind */
    struct cache *cache;
    char *problem;
    int64_t tell_at;
};

struct applier {
    struct executor *executor;
    struct reconciler *reconciler;
    struct cluster *tenant;
    struct applier_listener listener;
    struct cache *record;
    struct item *items;
    size_t count;
    struct map kinds; /* "API-VERSION KIND" -> struct resource */
    /* Not the plan's, which would wake a sleeping tenant for an object that may never pass. */
    struct timer retry;
    unsigned retries;
};

/* One look at one object. */
struct attempt {
    struct applier *applier;
    struct item *item;
    json_t *wanted;
    const json_t *current;
};

static void settle(struct attempt *attempt, bool is_contested)
{
    attempt->item->is_contested = is_contested;
    attempt->item->is_due = false;
    xreplace(&attempt->item->problem, NULL);
    reconciler_enqueue(attempt->applier->reconciler, KEY);
}

static void fail(struct attempt *attempt, int64_t status, const char *message)
{
    struct item *item = attempt->item;
    const char *name = item->resource.namespaced ? obj_key(attempt->wanted) //
                                                 : obj_name(attempt->wanted);

    if (!item->problem)
        item->tell_at =
            clock_monotonic() + (status >= 400 && status < 500 ? PATIENCE : PATIENCE_WITH_SERVERS);
    xreplace(&item->problem,
             scratch_printf("manifest %s: %s %s: %s", item->manifest,
                            js_str(attempt->wanted, "kind"), name, text_cut(message, MAX_MESSAGE)));
    item->is_due = false;
    reconciler_enqueue(attempt->applier->reconciler, KEY);
}

static const char *kind_id(const json_t *object, const char *kind)
{
    return scratch_printf("%s %s", js_str(object, "apiVersion"), kind);
}

static void fail_for_kind(struct attempt *attempt)
{
    fail(attempt, 404,
         scratch_printf("the tenant has no such kind in %s; check its spelling, or add its "
                        "CustomResourceDefinition to the manifests",
                        js_str(attempt->wanted, "apiVersion")));
}

static void on_kinds(struct plan *plan UNUSED, void *arg, const struct kube_reply *reply)
{
    struct attempt *attempt = arg;
    struct applier *self = attempt->applier;
    const json_t *wanted = attempt->wanted;

    JS_EACH (kind, js_get(js_parse(reply->body.start, reply->body.len, NULL), "resources")) {
        const char *id = kind_id(wanted, js_str(kind, "kind"));

        if (map_get(&self->kinds, id) || strchr(js_str(kind, "name"), '/') ||
            !js_contains(kind, "verbs", "watch"))
            continue;

        SCRATCH_IN(executor_arena(self->executor));
        map_entry(&self->kinds, id)->value =
            SCRATCH_NEW(struct resource, scratch_strdup(js_str(wanted, "apiVersion")),
                        scratch_strdup(js_str(kind, "kind")), scratch_strdup(js_str(kind, "name")),
                        js_bool(kind, "namespaced"));
    }
    if (map_get(&self->kinds, kind_id(wanted, js_str(wanted, "kind"))))
        reconciler_enqueue(self->reconciler, KEY);
    else if (kube_ok(reply) || reply->status == 404)
        fail_for_kind(attempt);
    else
        fail(attempt, reply->status, reply->message);
}

static void on_object(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct applier *self = context;

    for (size_t i = 0; i < self->count; i++)
        self->items[i].is_due |= self->items[i].cache == event->cache;
    reconciler_enqueue(reconciler, KEY);
}

static void on_listed(void *applier)
{
    reconciler_enqueue(((struct applier *)applier)->reconciler, KEY);
}

/* A cache of the one object, since its kind may have many large ones. */
static bool follow(struct plan *plan, struct attempt *attempt)
{
    struct applier *self = attempt->applier;
    struct item *item = attempt->item;
    const json_t *wanted = attempt->wanted;
    const struct resource *kind = map_get(&self->kinds, kind_id(wanted, js_str(wanted, "kind")));

    if (!kind) {
        plan_without_lead(plan);
        plan_request(plan, self->tenant, "GET", resource_group_path(js_str(wanted, "apiVersion")),
                     NULL, .answered = on_kinds, .arg = attempt);
        return false;
    }
    item->resource = *kind;
    item->cache = cluster_cache_with(
        self->tenant, kind,
        (struct cache_options){.namespace = kind->namespaced ? obj_namespace(wanted) : NULL,
                               .name = obj_name(wanted)});
    reconciler_follow(self->reconciler, item->cache, on_object);
    cache_subscribe(item->cache, (struct cache_listener){NULL, on_listed, self});
    return true;
}

static const char *owned_paths(const json_t *wanted, const json_t *current)
{
    json_t *fields = js_union(current, wanted);

    js_del_fields(fields, "apiVersion kind metadata status");
    return scratch_printf("metadata.labels metadata.annotations %s", js_join(js_keys(fields), " "));
}

static void plan_write(struct plan *plan, struct attempt *attempt)
{
    const json_t *wanted = attempt->wanted, *current = attempt->current;
    const json_t *desired = overlay_onto(current ? current : json_object(), wanted);
    const char *owned = owned_paths(wanted, current);
    struct item *item = attempt->item;

    if (!current)
        plan_create(plan, item->cache, desired, .owned = owned, .silent = true);
    else if (plan_update(plan, item->cache, current, desired, .owned = owned, .silent = true))
        item->was_written = true;
    else
        settle(attempt, item->was_written && !diff_equal(current, desired));
}

/* After a conflict the write fails too, and the executor then reads the object again. */
static void on_checked(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    if (kube_ok(reply) || reply->status == 409)
        plan_write(plan, arg);
    else
        fail(arg, reply->status, reply->message);
}

/* Only a strict request tells of a misspelt field. */
static void plan_check(struct plan *plan, struct attempt *attempt)
{
    const json_t *wanted = attempt->wanted, *current = attempt->current;
    const char *path = resource_path(&attempt->item->resource, obj_namespace(wanted),
                                     current ? obj_name(wanted) : NULL, NULL);

    plan_request(plan, attempt->applier->tenant, current ? "PUT" : "POST",
                 scratch_printf("%s?dryRun=All&fieldValidation=Strict", path),
                 current ? overlay_onto(current, wanted) : wanted, .answered = on_checked,
                 .arg = attempt);
}

static void plan_object(struct plan *plan, struct attempt *attempt)
{
    const struct item *item = attempt->item;
    const char *digest = digest_text(DIGEST_DIGITS, item->text, NULL);
    json_t *wanted = attempt->wanted;

    if (!item->resource.namespaced)
        js_del(wanted, "metadata.namespace");
    obj_set_annotation(wanted, ANNOTATION_MANIFEST, digest);

    const json_t *current = attempt->current = cache_get(item->cache, obj_key(wanted));
    const json_t *failure = plan_last_failure(plan, item->cache, obj_key(wanted));
    if (failure && js_int(failure, "code") != 409)
        fail(attempt, js_int(failure, "code"), js_str(failure, "message"));
    else if (obj_deleting(current))
        fail(attempt, 0, "it is being deleted");
    else if (!text_eq(obj_annotation(current, ANNOTATION_MANIFEST), digest))
        plan_check(plan, attempt);
    /* Admission adds to a pod's lists, which nobody may change afterwards. */
    else if (item->once || resource_equal(&item->resource, &RES_PODS))
        settle(attempt, false);
    else
        plan_write(plan, attempt);
}

static void plan_item(struct plan *plan, struct applier *self, struct item *item)
{
    struct attempt *attempt = SCRATCH_NEW(struct attempt, self, item, js_parse_text(item->text));

    if (!item->cache && !follow(plan, attempt))
        return;
    if (cache_state(item->cache) == CACHE_SYNCED) {
        plan_object(plan, attempt);
    } else if (cache_state(item->cache) == CACHE_UNAVAILABLE) {
        cache_retry(item->cache);
        fail_for_kind(attempt);
    } else if (cache_is_stalled(item->cache)) {
        fail(attempt, 0, "the API server fails to list its kind");
    } else {
        plan_again_at(plan, plan->now + SECOND);
    }
}

static bool is_whole(const struct applier *self, const char *manifest)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->items[i].problem && (!manifest || text_eq(self->items[i].manifest, manifest)))
            return false;
    return true;
}

static bool plan_record(struct plan *plan, const struct applier *self, const json_t *record)
{
    const json_t *empty =
        obj_new(&RES_CONFIG_MAPS, key_namespace(APPLIER_RECORD), key_name(APPLIER_RECORD));
    json_t *desired = js_copy(record ? record : empty);

    for (size_t i = 0; i < self->count; i++)
        if (self->items[i].once && is_whole(self, self->items[i].manifest))
            js_set_entry(desired, "data", self->items[i].manifest, js_string("applied"));
    if (is_whole(self, NULL))
        obj_set_annotation(desired, ANNOTATION_STARTED, "true");
    if (record)
        return plan_update(plan, self->record, record, desired,
                           .owned = "metadata.annotations data");
    if (json_equal(desired, empty))
        return false;
    plan_create(plan, self->record, desired);
    return true;
}

static bool needs_retry(const struct item *item)
{
    return item->problem || item->is_contested;
}

static void conclude(struct applier *self)
{
    const char *problem = NULL;
    bool retries = false;

    for (const struct item *item = self->items; item < self->items + self->count; item++) {
        retries |= needs_retry(item);
        if (!problem && clock_monotonic() >= item->tell_at)
            problem = item->problem;
    }
    if (!retries)
        self->retries = 0;
    else if (!timer_pending(&self->retry))
        timer_start(&self->retry, clock_backoff(self->retries++, SECOND / 4, MINUTE));
    if (problem || is_whole(self, NULL))
        self->listener.on_verdict(self->listener.arg, problem);
}

static void plan_manifests(struct plan *plan, void *context, const char *key UNUSED)
{
    struct applier *self = context;
    const json_t *record = cache_get(self->record, APPLIER_RECORD);

    if (obj_annotation(record, ANNOTATION_STARTED))
        self->listener.on_started(self->listener.arg);
    for (size_t i = 0; i < self->count; i++) {
        struct item *item = &self->items[i];

        if (item->once && js_entry(record, "data", item->manifest)) {
            item->is_due = false;
            xreplace(&item->problem, NULL);
        } else if (item->is_due) {
            plan_remaining(plan, self->count - i);
            plan_item(plan, self, item);
            return;
        }
    }
    if (!plan_record(plan, self, record))
        conclude(self);
}

static void retry(void *arg)
{
    struct applier *self = arg;

    for (size_t i = 0; i < self->count; i++)
        self->items[i].is_due |= needs_retry(&self->items[i]);
    reconciler_enqueue(self->reconciler, KEY);
}

static void stop(void *arg)
{
    struct applier *self = arg;

    timer_stop(&self->retry);
    for (size_t i = 0; i < self->count; i++) {
        if (self->items[i].cache)
            cache_unsubscribe(self->items[i].cache, self);
        free(self->items[i].problem);
    }
}

static const char *keep(struct executor *executor, const char *text)
{
    SCRATCH_IN(executor_arena(executor));

    return scratch_strdup(text);
}

void applier_start(struct executor *executor, struct cluster *tenant, const json_t *manifests,
                   struct applier_listener listener)
{
    SCRATCH;
    const json_t *entries = manifests_objects(manifests);
    struct applier *self = executor_alloc(executor, sizeof *self);

    *self = (struct applier){
        executor,
        reconciler_new(executor, "sublet/manifests", plan_manifests, self),
        tenant,
        listener,
        cluster_cache_with(tenant, &RES_CONFIG_MAPS,
                           (struct cache_options){.namespace = key_namespace(APPLIER_RECORD),
                                                  .name = key_name(APPLIER_RECORD)}),
        executor_alloc(executor, json_array_size(entries) * sizeof *self->items),
        json_array_size(entries),
        .retry = {retry, self},
    };
    JS_EACH (entry, entries)
        self->items[entry_index] = (struct item){keep(executor, js_str(entry, "manifest")),
                                                 keep(executor, js_dump(js_get(entry, "object"))),
                                                 js_bool(entry, "once"), .is_due = true};
    executor_own_map(executor, &self->kinds, NULL);
    executor_on_free(executor, stop, self);
    reconciler_watch(self->reconciler, self->record, on_object);
    reconciler_enqueue(self->reconciler, KEY);
}
