#include "sync/kinds/answers.h"

#include "sync/kinds/shown.h"

struct asker {
    struct asker *next;
    const struct down *down;
    const json_t *patterns;
    struct cache_index *by_host_key;
};

struct answers {
    const struct syncer *syncer;
    struct showing showing;
    struct cache *on_host;
    struct cache_index *by_source;
    struct reconciler *reconciler;
    struct asker *askers;
};

static json_t *asked_keys(const struct asker *asker, const json_t *object)
{
    json_t *keys = json_array();

    JS_EACH (pattern, asker->patterns)
        JS_EACH (name, js_select(object, js_str(pattern, "")))
            if (*js_str(name, ""))
                json_array_append(keys,
                                  js_string(key_join(obj_namespace(object), js_str(name, ""))));
    return keys;
}

static void index_asker(const void *arg, const json_t *object, json_t *values)
{
    const struct asker *asker = arg;

    JS_EACH (key, asked_keys(asker, object))
        json_array_append(values, js_string(syncer_host_key(asker->down->syncer, js_str(key, ""))));
}

static void index_shown(const json_t *secret, json_t *values)
{
    if (shown_source(secret, SHOWN_ANSWER))
        json_array_append(values, js_string(shown_source(secret, SHOWN_ANSWER)));
}

static bool is_asked_for(const struct answers *answers, const char *host_key)
{
    for (const struct asker *asker = answers->askers; asker; asker = asker->next)
        if (cache_index_count(asker->by_host_key, host_key))
            return true;
    return false;
}

/* Once shown, a Secret outlasts the object that asked for it, as it would on a plain cluster. */
static void plan_answer(struct plan *plan, void *context, const char *key)
{
    const struct answers *answers = context;
    const char *host_key = syncer_host_key(answers->syncer, key);
    bool is_shown = shown_source(cache_get(answers->showing.cache, key), SHOWN_ANSWER);

    if (!is_shown && !is_asked_for(answers, host_key))
        return;

    const json_t *secret = cache_get(answers->on_host, host_key);
    if (names_origin(answers->syncer->name, secret))
        return;
    if (!secret && is_shown)
        plan_confirm_gone(plan, answers->on_host, host_key, NULL);
    shown_plan(plan, answers->syncer, &answers->showing, key,
               secret ? shown_from(&answers->showing, key, secret) : NULL);
}

static void on_asker(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    for (const struct asker *asker = ((struct answers *)context)->askers; asker;
         asker = asker->next)
        if (asker->down->pair.tenant == event->cache)
            reconciler_enqueue_all(reconciler, asked_keys(asker, cache_event_after(event)));
}

static void on_host_secret(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct answers *answers = context;

    reconciler_enqueue_all(reconciler, cache_index_keys(answers->by_source, event->key));
    for (const struct asker *asker = answers->askers; asker; asker = asker->next)
        JS_EACH (object, cache_index_list(asker->by_host_key, event->key))
            reconciler_enqueue_all(reconciler, asked_keys(asker, object));
}

static void on_secret(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (shown_in_event(event) || !event->after.len)
        reconciler_enqueue(reconciler, event->key);
}

static struct answers *start(const struct syncer *syncer)
{
    struct answers *answers = executor_alloc(syncer->executor, sizeof *answers);
    struct cache *secrets = cluster_sparse_cache(syncer->tenant, &RES_SECRETS, NULL, NULL);

    *answers = (struct answers){
        syncer,
        {secrets, SHOWN_ANSWER, "type"},
        cluster_cache(syncer->host, &RES_SECRETS),
        cache_index(secrets, index_shown),
        reconciler_new(syncer->executor, "sublet", plan_answer, answers),
    };
    reconciler_watch(answers->reconciler, secrets, on_secret);
    reconciler_watch(answers->reconciler, answers->on_host, on_host_secret);
    reconciler_needs(answers->reconciler, syncer->namespaces);
    return answers;
}

void answers_add(struct down *down, const json_t *patterns)
{
    struct syncer *syncer = down->syncer;
    struct asker *asker = executor_alloc(syncer->executor, sizeof *asker);

    if (!syncer->answers)
        syncer->answers = start(syncer);
    *asker = (struct asker){syncer->answers->askers, down, patterns};
    asker->by_host_key = cache_index_with(down->pair.tenant, index_asker, asker);
    syncer->answers->askers = asker;
    reconciler_watch_optional(syncer->answers->reconciler, down->pair.tenant, on_asker);
}
