#include "node/volume/sources.h"

#include "net/loop.h"

/* A refusal at first is usual: the server's authorizer learns of a pod a moment after the node. */
#define LOADING_TIMEOUT (15 * SECOND)

struct sources {
    void (*on_change)(struct node *node, const char *uid);
    struct map watched; /* by "PLURAL NAMESPACE/NAME" */
};

struct source {
    struct node *node;
    struct cache *cache;
    struct map users; /* pod UIDs */
    struct timer timeout;
};

static void tell_users(void *arg)
{
    const struct source *source = arg;

    MAP_EACH (user, &source->users)
        source->node->sources->on_change(source->node, user->key);
}

static void on_change(void *source, struct cache_event *event UNUSED)
{
    tell_users(source);
}

static struct source *source_new(struct node *node, const struct resource *resource,
                                 const char *namespace, const char *name)
{
    struct source *source = NEW(struct source);

    source->node = node;
    source->timeout = (struct timer){tell_users, source};
    source->cache = cluster_cache_with(
        node->cluster, resource, (struct cache_options){.namespace = namespace, .name = name});
    cache_subscribe(source->cache, (struct cache_listener){on_change, tell_users, source});
    return source;
}

static void source_free(void *arg)
{
    struct source *source = arg;

    timer_stop(&source->timeout);
    cluster_drop_cache(source->node->cluster, source->cache);
    map_clear(&source->users, NULL);
    free(source);
}

enum source_state sources_get(struct node *node, const json_t *pod, const struct resource *resource,
                              const char *name, json_t **object)
{
    const char *key = key_join(obj_namespace(pod), name);

    *object = NULL;
    if (!*name)
        return SOURCE_MISSING;

    struct map_entry *slot =
        map_entry(&node->sources->watched, scratch_printf("%s %s", resource->plural, key));
    if (!slot->value)
        slot->value = source_new(node, resource, obj_namespace(pod), name);

    struct source *source = slot->value;
    bool is_new_user = !map_put(&source->users, obj_uid(pod), source);
    if (cache_state(source->cache) == CACHE_SYNCED) {
        timer_stop(&source->timeout);
        *object = cache_get(source->cache, key);
        return *object ? SOURCE_FOUND : SOURCE_MISSING;
    }
    if (is_new_user) {
        cache_retry(source->cache);
        timer_start(&source->timeout, LOADING_TIMEOUT);
    }
    return timer_pending(&source->timeout) ? SOURCE_LOADING : SOURCE_UNREADABLE;
}

bool sources_gather(struct node *node, const json_t *pod, const struct resource *resource,
                    const json_t *names, json_t *found, struct err *err)
{
    bool complete = true;

    JS_EACH (item, names) {
        const char *name = js_str(item, "");
        json_t *object;
        enum source_state state = sources_get(node, pod, resource, name, &object);

        if (state == SOURCE_UNREADABLE)
            return err_set(err, ERR_FAILED,
                           "cannot read %s \"%s\": the API server is away, or does not let this "
                           "node read it",
                           resource->kind, name);
        if (object)
            json_object_set(found, name, object);
        complete &= state != SOURCE_LOADING;
    }
    return complete || err_set(err, ERR_RETRY, "a %s is still being read", resource->kind);
}

void sources_release(struct node *node, const char *uid)
{
    MAP_EACH (slot, &node->sources->watched) {
        struct source *source = slot->value;

        if (map_remove(&source->users, uid) && !source->users.count)
            source_free(map_remove(&node->sources->watched, slot->key));
    }
}

void sources_start(struct node *node, void (*on_source)(struct node *node, const char *uid))
{
    node->sources = executor_alloc(node->executor, sizeof *node->sources);
    node->sources->on_change = on_source;
}

void sources_stop(struct node *node)
{
    map_clear(&node->sources->watched, source_free);
}
