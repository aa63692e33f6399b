#include "sync/from_host/mirror.h"

#include "base/log.h"

#define FROM_CONFIG "--config"

struct source {
    struct source *next;
    struct mirror_source is;
    struct cache *cache;
    const struct mirror *mirror;
};

struct mirror {
    struct syncer *syncer;
    struct mirror_kind kind;
    struct from_host_target target;
    struct reconciler *reconciler;
    struct source *sources;
};

static bool is_chosen(const struct source *source, const char *name)
{
    return !source->is.only || js_find(source->is.only, "", "*") ||
           js_find(source->is.only, "", name);
}

static const struct source *find_source(const struct mirror *mirror, const char *key)
{
    for (const struct source *source = mirror->sources; source; source = source->next)
        if (text_eq(key, key_join(source->is.to_namespace,
                                  source->is.name ? source->is.to_name : key_name(key))) &&
            is_chosen(source, key_name(key)))
            return source;
    return NULL;
}

static json_t *fallback(const struct mirror *mirror, const struct source *source, const char *key)
{
    const json_t *described = js_find(source->is.fallback, "metadata.name", key);

    return described ? js_merge_patch(from_host_copy(&mirror->target, key, described),
                                      from_host_new(&mirror->target, key, FROM_CONFIG))
                     : NULL;
}

static void plan_mirror(struct plan *plan, void *context, const char *key)
{
    const struct mirror *mirror = context;
    const struct source *source = find_source(mirror, key);
    const char *shown = from_host_source(cache_get(mirror->target.cache, key), FROM_HOST_MIRROR);
    json_t *wanted = NULL;

    if (source && cache_state(source->cache) == CACHE_UNAVAILABLE) {
        wanted = fallback(mirror, source, key);
        if (!wanted && !text_eq(shown, FROM_CONFIG))
            return;
    } else if (source) {
        const char *host_key =
            key_join(source->is.namespace, source->is.name ? source->is.name : key_name(key));
        const json_t *object = cache_get(source->cache, host_key);

        if (!object && shown)
            plan_confirm_gone(plan, source->cache, host_key, NULL);
        /* What sublet made on the host is a tenant's own already. */
        if (object && (source->is.name || !obj_label(object, LABEL_TENANT)))
            wanted = from_host_copy(&mirror->target, key, object);
    }
    if (wanted && mirror->kind.adapt)
        mirror->kind.adapt(wanted);
    from_host_plan(plan, mirror->syncer, &mirror->target, key, wanted);
}

static void enqueue_host_key(const struct mirror *mirror, const struct source *source,
                             const char *host_key)
{
    if (!source->is.name || text_eq(source->is.name, key_name(host_key)))
        reconciler_enqueue(mirror->reconciler,
                           key_join(source->is.to_namespace,
                                    source->is.name ? source->is.to_name : key_name(host_key)));
}

static void enqueue_source(const struct mirror *mirror, const struct source *source)
{
    JS_EACH (key, cache_keys(source->cache, NULL))
        enqueue_host_key(mirror, source, js_str(key, ""));
    JS_EACH (described, source->is.fallback)
        reconciler_enqueue(mirror->reconciler, obj_name(described));
}

static void on_host(struct reconciler *reconciler UNUSED, void *context, struct cache_event *event)
{
    const struct mirror *mirror = context;

    for (const struct source *source = mirror->sources; source; source = source->next)
        if (source->cache == event->cache)
            enqueue_host_key(mirror, source, event->key);
}

static void on_tenant(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    if (from_host_in_event(event) || find_source(context, event->key))
        reconciler_enqueue(reconciler, event->key);
}

static void on_namespace(struct reconciler *reconciler UNUSED, void *context,
                         struct cache_event *event)
{
    const struct mirror *mirror = context;

    for (const struct source *source = mirror->sources; source; source = source->next)
        if (text_eq(source->is.to_namespace, event->key))
            enqueue_source(mirror, source);
}

static void on_host_state(void *arg)
{
    SCRATCH;
    const struct source *source = arg;

    enqueue_source(source->mirror, source);
    if (cache_state(source->cache) == CACHE_UNAVAILABLE && !source->is.fallback)
        log_warn("cannot show the host's %s %s in the tenant; check --config, and that sublet may "
                 "get, list and watch them",
                 cache_resource(source->cache)->plural,
                 key_join(source->is.namespace, source->is.name ? source->is.name : "*"));
}

struct cache *mirror_add(struct mirror *mirror, struct mirror_source is)
{
    struct source *source = executor_alloc(mirror->syncer->executor, sizeof *source);

    *source = (struct source){
        mirror->sources, is,
        cluster_cache_with(mirror->syncer->host, mirror->kind.resource,
                           (struct cache_options){.namespace = is.namespace, .name = is.name}),
        mirror};
    mirror->sources = source;
    reconciler_watch_optional(mirror->reconciler, source->cache, on_host);
    cache_subscribe(source->cache, (struct cache_listener){NULL, on_host_state, source});
    enqueue_source(mirror, source);
    return source->cache;
}

static void stop(void *arg)
{
    const struct mirror *mirror = arg;

    for (const struct source *source = mirror->sources; source; source = source->next)
        cache_unsubscribe(source->cache, source);
}

struct mirror *mirror_start(struct syncer *syncer, struct mirror_kind kind)
{
    struct mirror *mirror = executor_alloc(syncer->executor, sizeof *mirror);
    struct cache *shared = cluster_find_cache(syncer->tenant, kind.resource);

    *mirror = (struct mirror){
        syncer,
        kind,
        {shared ? shared : cluster_cache(syncer->tenant, kind.resource), FROM_HOST_MIRROR,
         kind.fixed, kind.has_status},
        reconciler_new(syncer->executor, "sublet/from-host", plan_mirror, mirror),
    };
    reconciler_watch(mirror->reconciler, mirror->target.cache, on_tenant);
    reconciler_watch(mirror->reconciler, syncer->namespaces, on_namespace);
    executor_on_free(syncer->executor, stop, mirror);
    return mirror;
}
