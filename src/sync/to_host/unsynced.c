#include "sync/to_host/unsynced.h"

#include "kube/session.h"
#include "kube/well_known.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/to_host/deletion.h"

#include <string.h>

/* On the namespace that lasts as long as the store: each custom kind that was ever synced. */
#define ANNOTATION_SYNCED_KINDS NAMES_DOMAIN "/synced-kinds"
#define HOME KUBE_SYSTEM

enum {
    MAX_UNSYNCED_KINDS = 64
};

struct leftovers {
    const struct syncer *syncer;
    struct cache *cache;
};

static void start(struct syncer *syncer, struct cluster *side, const struct resource *resource,
                  planner_fn *planner)
{
    struct leftovers *self = executor_alloc(syncer->executor, sizeof *self);

    *self = (struct leftovers){
        syncer, cluster_cache_with(side, resource, (struct cache_options){.metadata_only = true})};
    reconciler_watch_optional(reconciler_new(syncer->executor, "sublet/unsynced", planner, self),
                              self->cache, NULL);
}

static void plan_copy(struct plan *plan, void *context, const char *key)
{
    const struct leftovers *self = context;

    copy_plan(plan, self->syncer, self->cache, cache_get(self->cache, key), NULL, "", NULL);
}

void unsynced_remove_copies(struct syncer *syncer, const struct resource *resource)
{
    start(syncer, syncer->host, resource, plan_copy);
}

struct search {
    struct syncer *syncer;
    const struct resource *resource;
};

static void on_found(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct search *search = arg;
    struct span item = {0};

    if (kube_ok(reply) && scan_next_item(scan_get(reply->body, "items"), &item))
        unsynced_remove_copies(search->syncer, search->resource);
    else if (!kube_ok(reply) && reply->status != STATUS_FORBIDDEN &&
             reply->status != STATUS_NOT_FOUND)
        plan_again_at(plan, plan->now + MINUTE);
}

static void plan_search(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct search *search = context;
    struct cluster *host = search->syncer->host;
    const char *labels = scratch_printf(LABEL_TENANT "=%s," LABEL_NAMESPACE, search->syncer->name);

    plan_request(
        plan, host, "GET",
        session_list_path(search->resource, host->namespace, (struct session_query){labels}, 1),
        NULL, .accept = ACCEPT_METADATA_LIST, .answered = on_found, .arg = context);
}

void unsynced_remove_any_copies(struct syncer *syncer, const struct resource *resource)
{
    struct search *search = executor_alloc(syncer->executor, sizeof *search);

    *search = (struct search){syncer, resource};
    reconciler_enqueue(reconciler_new(syncer->executor, "sublet/unsynced", plan_search, search),
                       resource->plural);
}

static void plan_original(struct plan *plan, void *context, const char *key)
{
    const struct leftovers *self = context;

    deletion_plan_without_host(plan, self->cache, cache_get(self->cache, key));
}

void unsynced_keep_copies(struct syncer *syncer, const struct resource *resource)
{
    start(syncer, syncer->tenant, resource, plan_original);
}

struct tracker {
    struct syncer *syncer;
    const json_t *synced;
    bool has_read;
};

static json_t *recorded_kinds(const json_t *home)
{
    const char *text = obj_annotation(home, ANNOTATION_SYNCED_KINDS);
    json_t *kinds = text ? js_parse(text, strlen(text), NULL) : NULL;

    return json_is_array(kinds) ? kinds : json_array();
}

/* The version does not count: it is another view of the same objects. */
static bool lists_kind(const json_t *kinds, const json_t *kind)
{
    JS_EACH (other, kinds)
        if (js_is(other, "plural", js_str(kind, "plural")) &&
            text_eq(key_namespace(js_str(other, "apiVersion")),
                    key_namespace(js_str(kind, "apiVersion"))))
            return true;
    return false;
}

/* The tenant can write the record too. */
static bool is_well_formed(const json_t *kind)
{
    const char *api_version = js_str(kind, "apiVersion");

    return strchr(key_namespace(api_version), '.') && *js_str(kind, "plural") &&
           !api_version[strspn(api_version, "abcdefghijklmnopqrstuvwxyz0123456789-./")];
}

static json_t *unsynced_kinds(const struct tracker *tracker, const json_t *home)
{
    json_t *kinds = json_array();

    JS_EACH (kind, recorded_kinds(home))
        if (json_array_size(kinds) < MAX_UNSYNCED_KINDS && is_well_formed(kind) &&
            !lists_kind(tracker->synced, kind) && !lists_kind(kinds, kind))
            json_array_append(kinds, kind);
    return kinds;
}

static void plan_record(struct plan *plan, void *context, const char *key)
{
    const struct tracker *tracker = context;
    const json_t *home = cache_get(tracker->syncer->namespaces, key);
    json_t *desired = js_copy(home), *kinds = js_copy(tracker->synced);

    if (!home || !json_array_size(kinds))
        return;
    json_array_extend(kinds, unsynced_kinds(tracker, home));
    obj_set_annotation(desired, ANNOTATION_SYNCED_KINDS, js_dump(kinds));
    plan_update(plan, tracker->syncer->namespaces, home, desired, .owned = "metadata.annotations");
}

static void on_namespace(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct tracker *tracker = context;

    if (!text_eq(event->key, HOME))
        return;
    reconciler_enqueue(reconciler, HOME);
    if (tracker->has_read)
        return;
    tracker->has_read = true;
    JS_EACH (kind, unsynced_kinds(tracker, cache_event_object(event)))
        unsynced_keep_copies(tracker->syncer,
                             &(struct resource){js_str(kind, "apiVersion"), js_str(kind, "kind"),
                                                js_str(kind, "plural"), true});
}

void unsynced_track_custom(struct syncer *syncer, const json_t *synced)
{
    struct tracker *tracker = executor_alloc(syncer->executor, sizeof *tracker);

    *tracker = (struct tracker){syncer, synced};
    reconciler_watch(reconciler_new(syncer->executor, "sublet/synced-kinds", plan_record, tracker),
                     syncer->namespaces, on_namespace);
}
