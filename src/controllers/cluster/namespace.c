/* Empties a namespace that is being deleted, and then lets it go. The caches say what to delete;
 * only the server can say that nothing is left. */
#include "base/buf.h"
#include "controllers/lib/all_caches.h"
#include "controllers/lib/pods.h"
#include "controllers/registry.h"
#include "model/condition.h"

#include <inttypes.h>

#define FINALIZER "kubernetes"
/* For a moment after the deletion, admission may still let new objects in. */
#define CLOSING_TIME (2 * SECOND)

enum {
    DELETES_PER_KIND = 32,
    /* From this version on, pods end while their policies and credentials still stand. */
    PODS_FIRST_SINCE = 33,
};

/* What is left of one kind in a namespace, kept current by events, so that no plan need read it. */
struct remainder {
    struct map undeleted;  /* the keys of objects without a deletion time */
    struct map finalizers; /* name -> size_t, how many objects have it */
};

struct namespaces {
    struct all_caches *caches;
    struct reconciler *reconciler;
    struct cache *cache;
    struct map closing; /* name -> a struct map from each kind's ID to its struct remainder */
};

struct content {
    json_t *kinds, *finalizers; /* name -> how many objects */
    size_t deletes;
};

static bool is_closing(const json_t *namespace)
{
    return obj_deleting(namespace) && js_contains(namespace, "spec.finalizers", FINALIZER);
}

static void tally(json_t *counts, const char *name, size_t amount)
{
    json_object_set(counts, name,
                    json_integer(js_int(json_object_get(counts, name), "") + (json_int_t)amount));
}

static void plan_kind(struct plan *plan, struct cache *cache, const char *namespace,
                      const struct remainder *remainder, struct content *content)
{
    const struct resource *resource = cache_resource(cache);
    const json_t *options = json_pack("{ss}", "propagationPolicy", "Background");
    size_t deletes = 0;

    MAP_EACH (slot, &remainder->finalizers)
        tally(content->finalizers, slot->key, *(size_t *)slot->value);
    MAP_EACH (slot, &remainder->undeleted) {
        plan_delete(plan, cache, pods_stub(cache, scratch_strdup(slot->key)),
                    .delete_options = options, .alongside = deletes > 0, .optional = true,
                    .silent = true);
        if (++deletes == DELETES_PER_KIND)
            break;
    }
    content->deletes += remainder->undeleted.count;
    tally(content->kinds,
          scratch_printf("%s.%s", resource->plural, key_namespace(resource->api_version)),
          cache_count(cache, namespace));
}

static struct content plan_deletes(struct plan *plan, const struct namespaces *self,
                                   const char *name)
{
    struct content content = {json_object(), json_object()};
    const struct map *left = map_get(&self->closing, name);
    const struct cache *pods = all_caches_synced(self->caches, "pods");
    bool only_pods = pods && cache_count(pods, name) &&
                     discovery_minor(cache_cluster(pods)->discovery) >= PODS_FIRST_SINCE;

    for (const struct kind *kind = catalog_kinds(all_caches_catalog(self->caches)); kind;
         kind = kind->next) {
        struct cache *cache = all_caches_synced(self->caches, kind->id);

        if (cache && kind->resource.namespaced && cache_count(cache, name) &&
            (!only_pods || cache == pods))
            plan_kind(plan, cache, name, map_get(left, kind->id), &content);
    }
    plan_remaining(plan, content.deletes);
    return content;
}

static const char *describe_counts(const char *opening, const json_t *counts, const char *verb)
{
    AUTO_BUF struct buf text = {0};

    JS_EACH (name, js_keys(counts))
        buf_printf(&text, "%s%s %s %" PRId64 " resource instances", text.len ? ", " : opening,
                   js_str(name, ""), verb, js_int(json_object_get(counts, js_str(name, "")), ""));
    return text.len ? buf_scratch(&text) : NULL;
}

static const char *describe_broken(const json_t *broken)
{
    AUTO_BUF struct buf list = {0};

    JS_EACH (version, broken)
        buf_printf(&list, "%s%s: stale GroupVersion discovery: %s", list.len ? ", " : "",
                   js_str(version, ""), js_str(version, ""));
    return list.len ? scratch_printf("Discovery failed for some groups, %zu failing: unable to "
                                     "retrieve the complete list of server APIs: %s",
                                     json_array_size(broken), list.data)
                    : NULL;
}

static void plan_conditions(struct plan *plan, const struct namespaces *self,
                            const json_t *namespace, const struct content *content)
{
    const char *refusal = plan_any_refusal(plan);
    const struct {
        const char *type, *good_reason, *good_message, *bad_reason, *bad_message;
    } rows[] = {
        {"NamespaceDeletionDiscoveryFailure", "ResourcesDiscovered",
         "All resources successfully discovered", "DiscoveryFailed",
         describe_broken(catalog_broken(all_caches_catalog(self->caches)))},
        {"NamespaceDeletionGroupVersionParsingFailure", "ParsedGroupVersions",
         "All legacy kube types successfully parsed"},
        {"NamespaceDeletionContentFailure", "ContentDeleted",
         "All content successfully deleted, may be waiting on finalization",
         "ContentDeletionFailed",
         refusal ? scratch_printf("Failed to delete all resource types, 1 remaining: %s", refusal)
                 : NULL},
        {"NamespaceContentRemaining", "ContentRemoved", "All content successfully removed",
         "SomeResourcesRemain",
         describe_counts("Some resources are remaining: ", content->kinds, "has")},
        {"NamespaceFinalizersRemaining", "ContentHasNoFinalizers",
         "All content-preserving finalizers finished", "SomeFinalizersRemain",
         describe_counts("Some content in the namespace has finalizers remaining: ",
                         content->finalizers, "in")},
    };
    json_t *desired = js_copy(namespace);

    for (size_t i = 0; i < COUNT(rows); i++) {
        if (rows[i].bad_message)
            condition_set(desired, rows[i].type, "True", rows[i].bad_reason, rows[i].bad_message);
        else
            condition_set(desired, rows[i].type, "False", rows[i].good_reason,
                          rows[i].good_message);
    }
    /* A store that is full may refuse this, and must still be emptied. */
    plan_status(plan, self->cache, namespace, desired, .shared = true, .optional = true);
}

static void plan_finalize(struct plan *plan, struct cache *cache, const json_t *namespace)
{
    json_t *desired = json_object();

    JS_EACH (finalizer, js_get(namespace, "spec.finalizers"))
        if (!js_is(finalizer, "", FINALIZER))
            js_append(desired, "spec.finalizers", finalizer);
    plan_update(plan, cache, namespace, desired, .subresource = "finalize",
                .owned = "spec.finalizers", .replace = true);
}

/* One list of every kind on the server. */
struct check {
    const struct namespaces *self;
    const json_t *namespace;
    size_t unproven;
};

struct listing {
    struct check *check;
    const char *path;
    bool can_delete_collection;
};

static void on_deleted(struct plan *plan, void *arg UNUSED, struct span reply UNUSED)
{
    plan_again_at(plan, plan->now);
}

static void on_listed(struct plan *plan, void *arg, struct span reply)
{
    const struct listing *listing = arg;
    struct check *check = listing->check;
    struct span items = scan_get(reply, "items"), item = {0};

    if (items.len && !scan_next_item(items, &item) && !*scan_str(reply, "metadata.continue")) {
        if (--check->unproven == 0)
            plan_finalize(plan, check->self->cache, check->namespace);
        return;
    }
    /* No cache shows this object, so none will tell when its finalizers are done. */
    if (!item.len || scan_get(item, "metadata.deletionTimestamp").len) {
        plan_again_at(plan, plan->now + 5 * SECOND);
        return;
    }

    const char *target =
        listing->can_delete_collection
            ? "?limit=200"
            : scratch_printf("/%s", text_url_escape(scan_str(item, "metadata.name")));
    plan_request(plan, cache_cluster(check->self->cache), "DELETE",
                 scratch_printf("%s%s", listing->path, target),
                 json_pack("{ss}", "propagationPolicy", "Background"), .then_scan = on_deleted,
                 .background = true, .optional = true);
}

static void plan_final_check(struct plan *plan, const struct namespaces *self,
                             const json_t *namespace)
{
    const struct catalog *catalog = all_caches_catalog(self->caches);
    /* What a broken group holds can never be proven gone. */
    struct check *check =
        SCRATCH_NEW(struct check, self, namespace, json_array_size(catalog_broken(catalog)));
    bool alongside = false;

    for (const struct kind *kind = catalog_kinds(catalog); kind; kind = kind->next) {
        /* The same objects as the core group's Events. */
        if (!kind->resource.namespaced || text_eq(kind->id, "events.events.k8s.io"))
            continue;

        struct listing *listing = SCRATCH_NEW(
            struct listing, check, resource_path(&kind->resource, obj_name(namespace), "", ""),
            kind->can_delete_collection);
        check->unproven++;
        plan_request(plan, cache_cluster(self->cache), "GET",
                     scratch_printf("%s?limit=1", listing->path), NULL, .then_scan = on_listed,
                     .arg = listing, .alongside = alongside, .background = true, .optional = true);
        alongside = true;
    }
}

static void plan_namespace(struct plan *plan, void *context, const char *name)
{
    const struct namespaces *self = context;
    const json_t *namespace = cache_get(self->cache, name);
    int64_t closed_at = js_time(namespace, "metadata.deletionTimestamp") + CLOSING_TIME;

    if (!is_closing(namespace))
        return;
    if (all_caches_is_loading(self->caches, plan->now)) {
        plan_again_at(plan, plan->now + SECOND / 4);
        return;
    }

    struct content content = plan_deletes(plan, self, name);
    /* The counts are about to change, so they are worth showing only beside a fault. */
    if (content.deletes && !plan_any_refusal(plan) &&
        !catalog_broken(all_caches_catalog(self->caches)))
        return;
    if (!plan_is_due(plan, closed_at))
        return;
    plan_conditions(plan, self, namespace, &content);
    if (!json_object_size(content.kinds))
        plan_final_check(plan, self, namespace);
}

static void count_finalizers(struct remainder *remainder, struct span object, bool is_added)
{
    JS_EACH (finalizer, scan_tree(object, "metadata.finalizers")) {
        size_t *count = map_ensure(&remainder->finalizers, js_str(finalizer, ""), sizeof *count);

        *count = is_added ? *count + 1 : *count - 1;
        if (!*count)
            free(map_remove(&remainder->finalizers, js_str(finalizer, "")));
    }
}

static void note_change(struct map *left, const struct kind_cache *kind_cache,
                        const struct cache_event *event)
{
    SCRATCH;
    struct remainder *remainder = map_ensure(left, kind_cache->id, sizeof *remainder);

    count_finalizers(remainder, event->after, true);
    count_finalizers(remainder, event->before, false);
    if (event->after.len && !scan_get(event->after, "metadata.deletionTimestamp").len)
        map_entry(&remainder->undeleted, event->key);
    else
        map_remove(&remainder->undeleted, event->key);
}

static struct map *remainders_new(const struct all_caches *caches, const char *namespace)
{
    struct map *left = NEW(struct map);

    for (const struct kind *kind = catalog_kinds(all_caches_catalog(caches)); kind;
         kind = kind->next) {
        SCRATCH;
        const struct kind_cache *kind_cache = all_caches_get(caches, kind->id);

        JS_EACH (key, kind_cache ? cache_keys(kind_cache->cache, namespace) : NULL)
            note_change(
                left, kind_cache,
                &(struct cache_event){.key = js_str(key, ""),
                                      .after = cache_peek(kind_cache->cache, js_str(key, ""))});
    }
    return left;
}

static void remainder_free(void *arg)
{
    struct remainder *remainder = arg;

    map_clear(&remainder->undeleted, NULL);
    map_clear(&remainder->finalizers, free);
    free(remainder);
}

static void remainders_free(void *left)
{
    if (left)
        map_clear(left, remainder_free);
    free(left);
}

static void on_namespace(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct namespaces *self = context;

    if (!scan_get(event->after, "metadata.deletionTimestamp").len) {
        remainders_free(map_remove(&self->closing, event->key));
        return;
    }
    if (!map_get(&self->closing, event->key))
        map_put(&self->closing, event->key, remainders_new(self->caches, event->key));
    /* An aggregated API can gain a kind without a word. */
    if (cache_event_changed(event, "metadata.deletionTimestamp"))
        catalog_refresh(all_caches_catalog(self->caches));
    reconciler_enqueue(reconciler, event->key);
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    const struct namespaces *self = arg;
    const char *name = key_namespace(event->key);
    struct map *left = map_get(&self->closing, name);

    if (left) {
        note_change(left, kind_cache, event);
        reconciler_enqueue(self->reconciler, name);
    }
}

static void on_kinds(void *arg)
{
    const struct namespaces *self = arg;

    MAP_EACH (slot, &self->closing)
        reconciler_enqueue(self->reconciler, slot->key);
}

void namespace_start(const struct controllers *controllers)
{
    struct namespaces *self = executor_alloc(controllers->executor, sizeof *self);

    self->caches = controllers->caches;
    self->cache = cluster_cache(controllers->tenant, &RES_NAMESPACES);
    self->reconciler =
        reconciler_new(controllers->executor, "namespace-controller", plan_namespace, self);
    reconciler_watch(self->reconciler, self->cache, on_namespace);
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->reconciler, on_object, on_kinds, self});
    executor_own_map(controllers->executor, &self->closing, remainders_free);
}
