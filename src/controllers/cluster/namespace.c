/* Empties a namespace that is being deleted, and then lets it go. The caches say what to delete;
 * only the server can say that nothing is left. */
#include "base/buf.h"
#include "controllers/cluster/namespace_content.h"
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

struct namespaces {
    struct all_caches *caches;
    struct reconciler *reconciler;
    struct cache *cache;
    struct map closing; /* name -> struct namespace_content */
};

struct content {
    json_t *kinds, *finalizers; /* name -> how many objects */
    size_t deletes;
};

static bool is_closing(const json_t *namespace)
{
    return obj_deleting(namespace) && js_find(js_get(namespace, "spec.finalizers"), "", FINALIZER);
}

static void tally(json_t *counts, const char *name, size_t amount)
{
    json_t *count = json_object_get(counts, name);

    if (count)
        json_integer_set(count, json_integer_value(count) + (json_int_t)amount);
    else
        json_object_set(counts, name, json_integer((json_int_t)amount));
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
    const struct namespace_content *left = map_get(&self->closing, name);
    const struct cache *pods = all_caches_synced(self->caches, "pods");
    bool only_pods = pods && cache_count(pods, name) &&
                     discovery_minor(cache_cluster(pods)->discovery) >= PODS_FIRST_SINCE;

    for (const struct kind *kind = catalog_kinds(all_caches_catalog(self->caches)); kind;
         kind = kind->next) {
        struct cache *cache = all_caches_synced(self->caches, kind->id);

        if (cache && kind->resource.namespaced && cache_count(cache, name) &&
            (!only_pods || cache == pods))
            plan_kind(plan, cache, name, map_get(&left->kinds, kind->id), &content);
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

/* One look at every kind on the server. */
struct sweep {
    const struct namespaces *self;
    const json_t *namespace;
    size_t unproven;
};

struct look {
    struct sweep *sweep;
    const char *path;
    bool can_delete_collection;
};

static void on_deleted(struct plan *plan, void *arg UNUSED, struct span reply UNUSED)
{
    plan_again_at(plan, plan->now);
}

static void on_listed(struct plan *plan, void *arg, struct span reply)
{
    const struct look *look = arg;
    struct sweep *sweep = look->sweep;
    struct span items = scan_get(reply, "items"), item = {0};

    if (items.len && !scan_next_item(items, &item) && !*scan_str(reply, "metadata.continue")) {
        if (--sweep->unproven == 0)
            plan_finalize(plan, sweep->self->cache, sweep->namespace);
        return;
    }
    /* No cache shows this object, so none will tell when its finalizers are done. */
    if (!item.len || scan_get(item, "metadata.deletionTimestamp").len) {
        plan_again_at(plan, plan->now + 5 * SECOND);
        return;
    }

    const char *target =
        look->can_delete_collection
            ? "?limit=200"
            : scratch_printf("/%s", text_url_escape(scan_str(item, "metadata.name")));
    plan_request(plan, cache_cluster(sweep->self->cache), "DELETE",
                 scratch_printf("%s%s", look->path, target),
                 json_pack("{ss}", "propagationPolicy", "Background"), .then_scan = on_deleted,
                 .background = true, .optional = true);
}

static void plan_sweep(struct plan *plan, const struct namespaces *self, const json_t *namespace)
{
    const struct catalog *catalog = all_caches_catalog(self->caches);
    struct sweep *sweep = scratch_alloc(sizeof *sweep);
    bool alongside = false;

    /* What a broken group holds can never be proven gone. */
    *sweep = (struct sweep){self, namespace, json_array_size(catalog_broken(catalog))};
    for (const struct kind *kind = catalog_kinds(catalog); kind; kind = kind->next) {
        /* The same objects as the core group's Events. */
        if (!kind->resource.namespaced || text_eq(kind->id, "events.events.k8s.io"))
            continue;

        struct look *look = scratch_alloc(sizeof *look);
        *look = (struct look){sweep, resource_path(&kind->resource, obj_name(namespace), "", ""),
                              kind->can_delete_collection};
        sweep->unproven++;
        plan_request(plan, cache_cluster(self->cache), "GET",
                     scratch_printf("%s?limit=1", look->path), NULL, .then_scan = on_listed,
                     .arg = look, .alongside = alongside, .background = true, .optional = true);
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
    if (plan->now < closed_at) {
        plan_again_at(plan, closed_at);
        return;
    }
    plan_conditions(plan, self, namespace, &content);
    if (!json_object_size(content.kinds))
        plan_sweep(plan, self, namespace);
}

static void on_namespace(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct namespaces *self = context;

    if (!scan_get(event->after, "metadata.deletionTimestamp").len) {
        namespace_content_free(map_remove(&self->closing, event->key));
        return;
    }
    if (!map_get(&self->closing, event->key))
        map_put(&self->closing, event->key, namespace_content_new(self->caches, event->key));
    /* An aggregated API can gain a kind without a word. */
    if (cache_event_changed(event, "metadata.deletionTimestamp"))
        catalog_refresh(all_caches_catalog(self->caches));
    reconciler_enqueue(reconciler, event->key);
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    const struct namespaces *self = arg;
    const char *name = key_namespace(event->key);
    struct namespace_content *content = map_get(&self->closing, name);

    if (content) {
        namespace_content_update(content, kind_cache, event);
        reconciler_enqueue(self->reconciler, name);
    }
}

static void on_kinds(void *arg)
{
    const struct namespaces *self = arg;

    MAP_EACH (slot, &self->closing)
        reconciler_enqueue(self->reconciler, slot->key);
}

static void namespaces_free(void *arg)
{
    map_clear(&((struct namespaces *)arg)->closing, namespace_content_free);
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
    executor_on_free(controllers->executor, namespaces_free, self);
}
