#include "sync/to_host/mounted.h"

#include "kube/well_known.h"
#include "reconcile/diff.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/from_host/object.h"
#include "sync/to_host/pod/references.h"

#include <string.h>

#define CONTENT "data binaryData type immutable"

struct users {
    struct users *next;
    struct mounted *mounted;
    struct pair caches;
    struct cache_index *in_tenant, *on_host;
    const void *arg; /* of the indexes, or NULL */
};

struct mounted {
    struct syncer *syncer;
    const struct resource *resource;
    struct pair pair;
    struct reconciler *reconciler;
    struct users *users;
};

static bool is_in_use(const struct mounted *mounted, const char *key)
{
    const char *kind = mounted->resource->kind;

    for (const struct users *users = mounted->users; users; users = users->next)
        if (cache_index_count(users->in_tenant, references_key(kind, key)) ||
            cache_index_count(users->on_host,
                              references_key(kind, syncer_host_key(mounted->syncer, key))))
            return true;
    return false;
}

static bool is_wanted(const void *arg, const char *key, struct span object)
{
    const struct mounted *mounted = arg;

    /* At a start, a copy tells of users that have yet to be listed. */
    return is_in_use(mounted, key) ||
           cache_has(mounted->pair.host, syncer_host_key(mounted->syncer, key)) ||
           scan_field(scan_get(object, "metadata.labels"), LABEL_FROM_HOST).len;
}

static bool are_users_known(const struct mounted *mounted)
{
    for (const struct users *users = mounted->users; users; users = users->next)
        if (cache_state(users->caches.tenant) == CACHE_LOADING ||
            cache_state(users->caches.host) == CACHE_LOADING)
            return false;
    return true;
}

static json_t *to_host(const struct mounted *mounted, const json_t *original)
{
    json_t *copy = copy_new(mounted->syncer, mounted->resource, original);

    js_copy_fields(copy, original, CONTENT);
    /* The host would fill or delete such a Secret on behalf of its own accounts. */
    if (js_is(copy, "type", TOKEN_SECRET_TYPE))
        js_set_str(copy, "type", "Opaque");
    return copy;
}

static bool must_be_replaced(const json_t *copy, const json_t *wanted)
{
    json_t *have = json_object(), *want = json_object();
    const char *fixed = js_bool(copy, "immutable") ? CONTENT : "type";

    js_copy_fields(have, copy, fixed);
    js_copy_fields(want, wanted, fixed);
    /* A difference in a copy of the same immutable object is the host's own doing. */
    return !diff_equal(have, want) &&
           !text_eq(obj_annotation(copy, ANNOTATION_UID), obj_annotation(wanted, ANNOTATION_UID));
}

static void plan_mounted(struct plan *plan, void *context, const char *key)
{
    const struct mounted *mounted = context;
    const struct syncer *syncer = mounted->syncer;
    const json_t *copy = cache_get(mounted->pair.host, syncer_host_key(syncer, key));
    /* Pods must not wait for a kind that cannot be listed, and its users must lose nothing. */
    bool in_use = is_in_use(mounted, key) || (copy && !are_users_known(mounted));
    const json_t *original = in_use ? cache_get(mounted->pair.tenant, key) : NULL;

    if (original && cache_is_partial(mounted->pair.tenant, key)) {
        plan_confirm_current(plan, mounted->pair.tenant, original);
        return;
    }

    json_t *wanted = original ? to_host(mounted, original) : NULL;
    /* What a host controller made under this name is its own, and needs no copy. */
    if (from_host_source(original, FROM_HOST_ISSUED) || (!original && !copy_origin(syncer, copy)))
        return;
    if (copy && in_use && !original)
        plan_confirm_gone(plan, mounted->pair.tenant, key, NULL);
    if (copy && wanted && must_be_replaced(copy, wanted))
        wanted = NULL;
    copy_plan(plan, syncer, mounted->pair.host, copy, wanted, CONTENT, original);
}

void mounted_await(struct plan *plan, const struct mounted *mounted, const char *key,
                   const json_t *subject)
{
    plan_await(plan, mounted->reconciler, key, subject);
}

static void on_copy(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct mounted *mounted = context;
    const char *key =
        event->after.len ? NULL : copy_origin(mounted->syncer, cache_event_before(event));

    copy_enqueue_origin(reconciler, mounted->syncer, event);
    if (key)
        cache_trim(mounted->pair.tenant, key);
}

static void enqueue_references(const struct users *users, const json_t *user, bool on_host)
{
    const struct mounted *mounted = users->mounted;
    const char *prefix = references_key(mounted->resource->kind, "");
    json_t *references = json_array();

    if (user)
        cache_index_values(users->in_tenant, user, references);
    JS_EACH (reference, references) {
        if (!text_starts(js_str(reference, ""), prefix))
            continue;

        const char *key = js_str(reference, "") + strlen(prefix);
        if (on_host && cache_index_count(users->on_host, js_str(reference, "")))
            continue;
        if (on_host)
            key = copy_origin(mounted->syncer, cache_get(mounted->pair.host, key));
        /* Only the first and the last user make a difference. */
        if (key && (on_host || cache_index_count(users->in_tenant, js_str(reference, "")) <= 1)) {
            reconciler_enqueue(mounted->reconciler, key);
            cache_trim(mounted->pair.tenant, key);
        }
    }
}

static void on_user(struct reconciler *reconciler UNUSED, void *context, struct cache_event *event)
{
    const struct mounted *mounted = context;
    const struct users *users = mounted->users;
    bool on_host = cache_cluster(event->cache) == mounted->syncer->host;

    while (event->cache != (on_host ? users->caches.host : users->caches.tenant))
        users = users->next;
    if (!cache_event_changed(event, "spec") && !cache_event_changed(event, "metadata.generation") &&
        !cache_event_changed(event, "metadata.annotations"))
        return;
    enqueue_references(users, cache_event_before(event), on_host);
    if (!on_host)
        enqueue_references(users, cache_event_after(event), false);
}

static void on_users_state(void *arg)
{
    SCRATCH;
    const struct mounted *mounted = ((const struct users *)arg)->mounted;

    if (are_users_known(mounted))
        reconciler_enqueue_all(mounted->reconciler, cache_keys(mounted->pair.tenant, NULL));
}

static void remove_users(void *arg)
{
    const struct users *users = arg;

    cache_unsubscribe(users->caches.tenant, users);
    cache_unsubscribe(users->caches.host, users);
    cache_drop_indexes(users->caches.host, users->arg);
}

static void add_users(struct mounted *mounted, struct pair caches, struct cache_index *in_tenant,
                      struct cache_index *on_host, const void *arg)
{
    struct users *users = executor_alloc(mounted->syncer->executor, sizeof *users);

    *users = (struct users){mounted->users, mounted, caches, in_tenant, on_host, arg};
    executor_on_free(mounted->syncer->executor, remove_users, users);
    mounted->users = users;
    reconciler_follow(mounted->reconciler, caches.tenant, on_user);
    reconciler_follow(mounted->reconciler, caches.host, on_user);
    cache_subscribe(caches.tenant, (struct cache_listener){NULL, on_users_state, users});
    cache_subscribe(caches.host, (struct cache_listener){NULL, on_users_state, users});
}

void mounted_add_users(struct mounted *mounted, struct pair caches, cache_index_with_fn *references,
                       const void *arg)
{
    add_users(mounted, caches, cache_index_with(caches.tenant, references, arg),
              cache_index_with(caches.host, references, arg), arg);
}

struct mounted *mounted_start(struct syncer *syncer, const struct resource *resource)
{
    struct mounted *mounted = executor_alloc(syncer->executor, sizeof *mounted);

    *mounted = (struct mounted){syncer,
                                resource,
                                {cluster_sparse_cache(syncer->tenant, resource, is_wanted, mounted),
                                 cluster_cache(syncer->host, resource)}};
    map_put(&syncer->pairs, resource->kind, &mounted->pair);
    mounted->reconciler = reconciler_new(syncer->executor, "sublet/mounted", plan_mounted, mounted);
    reconciler_watch(mounted->reconciler, mounted->pair.tenant, NULL);
    reconciler_watch(mounted->reconciler, mounted->pair.host, on_copy);
    reconciler_needs(mounted->reconciler, syncer->pods.tenant);
    reconciler_needs(mounted->reconciler, syncer->pods.host);
    add_users(mounted, syncer->pods, cache_index(syncer->pods.tenant, pod_index_references),
              cache_index(syncer->pods.host, pod_index_references), NULL);
    return mounted;
}
