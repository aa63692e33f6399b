#include "sync/from_host/issued_secrets.h"

#include "sync/copy.h"
#include "sync/from_host/object.h"

/* On the host's Secret: its key in the tenant, and the UID of that namespace. */
#define ANNOTATION_ANSWER_TO NAMES_DOMAIN "/answer-to"
#define ANNOTATION_NAMESPACE_UID NAMES_DOMAIN "/namespace-uid"

struct asker {
    struct asker *next;
    const struct to_host *to_host;
    const json_t *patterns;
    struct cache_index *by_host_key, *copies_by_host_key;
};

struct issued_secrets {
    const struct syncer *syncer;
    struct from_host_target target;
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
        json_array_append(values,
                          js_string(syncer_host_key(asker->to_host->syncer, js_str(key, ""))));
}

static void index_copy(const void *asker, const json_t *copy, json_t *values)
{
    json_array_extend(values, asked_keys(asker, copy));
}

static void index_shown(const json_t *secret, json_t *values)
{
    if (from_host_source(secret, FROM_HOST_ISSUED))
        json_array_append(values, js_string(from_host_source(secret, FROM_HOST_ISSUED)));
}

static bool is_asked_for(const struct issued_secrets *issued, const char *host_key)
{
    for (const struct asker *asker = issued->askers; asker; asker = asker->next)
        if (cache_index_count(asker->by_host_key, host_key))
            return true;
    return false;
}

/* Also while that is not known. */
static bool is_named_on_host(const struct issued_secrets *issued, const char *host_key)
{
    for (const struct asker *asker = issued->askers; asker; asker = asker->next)
        if (cache_state(asker->to_host->pair.host) == CACHE_LOADING ||
            cache_index_count(asker->copies_by_host_key, host_key))
            return true;
    return false;
}

static const struct pair *secrets_of(const struct syncer *syncer)
{
    return map_get(&syncer->pairs, RES_SECRETS.kind);
}

static bool is_shown(const struct syncer *syncer, const char *key)
{
    return from_host_source(cache_get(secrets_of(syncer)->tenant, key), FROM_HOST_ISSUED);
}

/* The host's Secret for `key`, unless it is a copy of the tenant's own. */
static const json_t *answer_at(const struct syncer *syncer, const char *key)
{
    const json_t *secret =
        cache_get_fields(secrets_of(syncer)->host, syncer_host_key(syncer, key), "metadata");

    return names_origin(syncer->name, secret) ? NULL : secret;
}

/* One that was never shown has no mark, and only its age can tell. */
static bool is_stale(const struct syncer *syncer, const char *key, const json_t *secret)
{
    const json_t *namespace = cache_get(syncer->namespaces, key_namespace(key));
    const char *made_for = obj_annotation(secret, ANNOTATION_NAMESPACE_UID);
    const char *made = "metadata.creationTimestamp";

    if (made_for)
        return !text_eq(made_for, obj_uid(namespace));
    return secret && !is_shown(syncer, key) && js_time(secret, made) < js_time(namespace, made);
}

bool issued_secrets_await(struct plan *plan, const struct syncer *syncer, const char *key,
                          const json_t *subject)
{
    const json_t *secret = answer_at(syncer, key);
    const json_t *namespace = cache_get(syncer->namespaces, key_namespace(key));

    if (!is_stale(syncer, key, secret))
        return true;
    if (namespace)
        plan_warn(plan, subject, "HeldForOperator",
                  "The host still has the Secret %s from an earlier namespace of this name. The "
                  "host's operator can delete it, or hand it over by setting its "
                  "annotation " ANNOTATION_NAMESPACE_UID " to %s",
                  obj_name(secret), obj_uid(namespace));
    plan_again_at(plan, plan->now + 5 * SECOND);
    return false;
}

bool issued_secrets_prepare(struct plan *plan, const struct to_host *to_host,
                            const json_t *original)
{
    const struct syncer *syncer = to_host->syncer;
    const struct asker *asker = syncer->issued ? syncer->issued->askers : NULL;
    const json_t *namespace = cache_get(syncer->namespaces, obj_namespace(original));

    while (asker && asker->to_host != to_host)
        asker = asker->next;
    JS_EACH (item, asker ? asked_keys(asker, original) : NULL) {
        const char *key = js_str(item, "");
        const json_t *secret = answer_at(syncer, key);

        if (!is_stale(syncer, key, secret))
            continue;
        if (!namespace || is_named_on_host(syncer->issued, obj_key(secret)) ||
            (obj_annotation(secret, ANNOTATION_NAMESPACE_UID) && !copy_may_delete(syncer, secret)))
            return issued_secrets_await(plan, syncer, key, original);
        plan_confirm_current(plan, syncer->namespaces, namespace);
        plan_delete(plan, syncer->issued->on_host, secret, .subject = original);
        return false;
    }
    return true;
}

static void plan_mark(struct plan *plan, const struct issued_secrets *issued, const char *key,
                      const json_t *secret)
{
    const json_t *namespace = cache_get(issued->syncer->namespaces, key_namespace(key));
    json_t *desired = js_copy(secret);

    if (!namespace)
        return;
    obj_set_annotation(desired, ANNOTATION_ANSWER_TO, key);
    obj_set_annotation(desired, ANNOTATION_NAMESPACE_UID, obj_uid(namespace));
    obj_set_annotation(desired, ANNOTATION_STORE, issued->syncer->store);
    plan_update(plan, issued->on_host, secret, desired, .owned = "metadata.annotations",
                .optional = true, .silent = true);
}

/* The host's controller would give it to whoever asks for that name next. */
static void plan_unused(struct plan *plan, const struct issued_secrets *issued, const char *key,
                        const json_t *secret)
{
    if (!text_eq(obj_annotation(secret, ANNOTATION_ANSWER_TO), key) || obj_deleting(secret) ||
        !copy_may_delete(issued->syncer, secret) || is_named_on_host(issued, obj_key(secret)))
        return;
    if (!cache_has(issued->target.cache, key))
        plan_confirm_gone(plan, issued->target.cache, key, NULL);
    plan_delete(plan, issued->on_host, secret);
}

/* Once shown, a Secret outlasts the object that asked for it, as it would on a plain cluster. */
static void plan_answer(struct plan *plan, void *context, const char *key)
{
    const struct issued_secrets *issued = context;
    const struct syncer *syncer = issued->syncer;
    const char *host_key = syncer_host_key(syncer, key);
    const json_t *secret = cache_get(issued->on_host, host_key);

    if (names_origin(syncer->name, secret))
        return;
    if (!is_shown(syncer, key) && !is_asked_for(issued, host_key)) {
        plan_unused(plan, issued, key, secret);
        return;
    }
    if (is_stale(syncer, key, secret))
        return;
    if (secret)
        plan_mark(plan, issued, key, secret);
    else if (is_shown(syncer, key))
        plan_confirm_gone(plan, issued->on_host, host_key, NULL);
    from_host_plan(plan, syncer, &issued->target, key,
                   secret ? from_host_copy(&issued->target, key, secret) : NULL);
}

static void enqueue_marked(const struct issued_secrets *issued, struct span secret)
{
    const char *key =
        scan_str(scan_field(scan_get(secret, "metadata.annotations"), ANNOTATION_ANSWER_TO), "");

    if (*key)
        reconciler_enqueue(issued->reconciler, key);
}

static void on_asker(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct issued_secrets *issued = context;

    for (const struct asker *asker = issued->askers; asker; asker = asker->next) {
        if (asker->to_host->pair.tenant == event->cache) {
            reconciler_enqueue_all(reconciler, asked_keys(asker, cache_event_before(event)));
            reconciler_enqueue_all(reconciler, asked_keys(asker, cache_event_after(event)));
        } else if (asker->to_host->pair.host == event->cache) {
            JS_EACH (host_key, asked_keys(asker, cache_event_before(event)))
                enqueue_marked(issued, cache_peek(issued->on_host, js_str(host_key, "")));
        }
    }
}

static void on_host_secret(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct issued_secrets *issued = context;

    enqueue_marked(issued, event->after);
    reconciler_enqueue_all(reconciler, cache_index_keys(issued->by_source, event->key));
    for (const struct asker *asker = issued->askers; asker; asker = asker->next)
        JS_EACH (object, cache_index_list(asker->by_host_key, event->key))
            reconciler_enqueue_all(reconciler, asked_keys(asker, object));
}

static void on_secret(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (from_host_in_event(event) || !event->after.len)
        reconciler_enqueue(reconciler, event->key);
}

static struct issued_secrets *start(const struct syncer *syncer)
{
    struct issued_secrets *issued = executor_alloc(syncer->executor, sizeof *issued);
    struct cache *secrets = secrets_of(syncer)->tenant;

    *issued = (struct issued_secrets){
        syncer,
        {secrets, FROM_HOST_ISSUED, "type"},
        secrets_of(syncer)->host,
        cache_index(secrets, index_shown),
        reconciler_new(syncer->executor, "sublet/issued-secrets", plan_answer, issued),
    };
    reconciler_watch(issued->reconciler, secrets, on_secret);
    reconciler_watch(issued->reconciler, issued->on_host, on_host_secret);
    reconciler_needs(issued->reconciler, syncer->namespaces);
    return issued;
}

static void on_copies_state(void *arg)
{
    SCRATCH;
    const struct issued_secrets *issued = ((const struct asker *)arg)->to_host->syncer->issued;

    JS_EACH (key, cache_keys(issued->on_host, NULL))
        enqueue_marked(issued, cache_peek(issued->on_host, js_str(key, "")));
}

static void remove_asker(void *arg)
{
    const struct asker *asker = arg;

    cache_unsubscribe(asker->to_host->pair.host, asker);
    cache_drop_indexes(asker->to_host->pair.host, asker);
}

void issued_secrets_add(struct to_host *to_host, const json_t *patterns)
{
    struct syncer *syncer = to_host->syncer;
    struct asker *asker = executor_alloc(syncer->executor, sizeof *asker);

    if (!syncer->issued)
        syncer->issued = start(syncer);
    *asker = (struct asker){syncer->issued->askers, to_host, patterns};
    asker->by_host_key = cache_index_with(to_host->pair.tenant, index_asker, asker);
    asker->copies_by_host_key = cache_index_with(to_host->pair.host, index_copy, asker);
    syncer->issued->askers = asker;
    cache_subscribe(to_host->pair.host, (struct cache_listener){NULL, on_copies_state, asker});
    executor_on_free(syncer->executor, remove_asker, asker);
    reconciler_needs(to_host->reconciler, syncer->issued->on_host);
    reconciler_needs(to_host->reconciler, syncer->issued->target.cache);
    reconciler_follow(syncer->issued->reconciler, to_host->pair.host, on_asker);
    reconciler_watch_optional(syncer->issued->reconciler, to_host->pair.tenant, on_asker);
}
