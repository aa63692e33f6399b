/* The status of ResourceQuotas. Admission adds to `used` before an object exists, so a count made
 * at that moment would be too low: only a new spec or a release of usage is counted at once. */
#include "contract/device_api.h"
#include "controllers/cluster/quota/charge.h"
#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"
#include "kube/quantity.h"
#include "model/resources.h"
#include "net/loop.h"

/* What admission counted may never have been stored, so it is checked once things are calm. */
#define RECOUNT_DELAY (5 * SECOND)

struct quotas {
    struct all_caches *caches;
    struct reconciler *reconciler;
    struct cache *cache, *device_classes, *charged[4];
    struct map usages; /* of the namespaces that have a quota */
};

/* An index of a namespace's charges, so that a count need not read every object. */
struct namespace_usage {
    struct quotas *quotas;
    const char *namespace;
    struct map counts; /* a charge's text -> how many objects have it */
    struct timer recount;
};

/* The kind that a key of `spec.hard` counts, or "". */
static const char *counted_kind(const char *name)
{
    if (text_among(name, "configmaps replicationcontrollers resourcequotas secrets"))
        return name;
    return text_starts(name, "count/") && !charge_covers(name) ? key_name(name) : "";
}

static json_t *sum_charges(struct plan *plan, const struct namespace_usage *usage,
                           const json_t *quota)
{
    json_t *sums = json_object(), *counts = json_object();

    MAP_EACH (slot, &usage->counts)
        json_object_set(counts, slot->key, json_integer(*(int64_t *)slot->value));
    JS_EACH (text, js_keys(counts)) {
        const json_t *charge = js_parse(js_str(text, ""), json_string_length(text), NULL);

        if (!charge_is_in_scope(charge, quota))
            continue;
        amounts_add(sums,
                    plan_is_due(plan, js_int_or(charge, "until", INT64_MAX))
                        ? json_pack("{ss}", "count/pods", "1")
                        : js_get(charge, "usage"),
                    js_int(json_object_get(counts, js_str(text, "")), ""));
    }
    return sums;
}

static json_t *count_objects(const struct quotas *self, const json_t *quota, const char *name)
{
    const struct cache *cache = all_caches_synced(self->caches, counted_kind(name));
    bool is_scoped =
        js_len(quota, "spec.scopes") || js_len(quota, "spec.scopeSelector.matchExpressions");
    size_t count = cache && !is_scoped ? cache_count(cache, obj_namespace(quota)) : 0;

    /* A kind that cannot be read keeps its last count. */
    if (!cache)
        return js_entry(quota, "status.used", name);
    return js_string(quantity_from_units((int64_t)count, QUANTITY_DECIMAL));
}

static void plan_quota(struct plan *plan, void *context, const char *key)
{
    const struct quotas *self = context;
    const json_t *quota = cache_get(self->cache, key);

    if (!quota)
        return;

    json_t *sums = sum_charges(plan, map_get(&self->usages, key_namespace(key)), quota);
    JS_EACH (class, cache_list(self->device_classes, NULL))
        charge_add_extended(sums, class);

    json_t *desired = json_object(), *used = js_ensure(desired, "status.used");
    js_set(desired, "status.hard", js_get(quota, "spec.hard"));
    JS_EACH_KEY (name, limit, js_get(quota, "spec.hard")) {
        json_t *sum = json_object_get(sums, name);

        if (charge_covers(name))
            json_object_set(used, name, sum ? sum : js_string("0"));
        else
            json_object_set(used, name, count_objects(self, quota, name));
    }
    plan_status(plan, self->cache, quota, desired, .shared = true);
}

static void recount(void *arg)
{
    const struct namespace_usage *usage = arg;

    reconciler_enqueue_all(usage->quotas->reconciler,
                           cache_keys(usage->quotas->cache, usage->namespace));
}

static void add_charge(struct namespace_usage *usage, const char *charge, int64_t change)
{
    if (!charge)
        return;

    int64_t *count = map_ensure(&usage->counts, charge, sizeof *count);
    *count += change;
    if (!*count)
        free(map_remove(&usage->counts, charge));
}

static const char *charge_text(const json_t *object)
{
    return object ? js_dump(charge_of(object)) : NULL;
}

static struct namespace_usage *ensure_usage(struct quotas *self, const char *namespace)
{
    struct map_entry *slot = map_entry(&self->usages, namespace);

    if (slot->value)
        return slot->value;

    struct namespace_usage *usage = slot->value = NEW(struct namespace_usage);
    *usage = (struct namespace_usage){self, slot->key, .recount = {recount, usage}};
    for (size_t i = 0; i < COUNT(self->charged); i++) {
        JS_EACH (key, cache_keys(self->charged[i], namespace)) {
            SCRATCH;

            add_charge(usage, charge_text(cache_get(self->charged[i], js_str(key, ""))), 1);
        }
    }
    return usage;
}

static void free_usage(void *arg)
{
    struct namespace_usage *usage = arg;

    timer_stop(&usage->recount);
    map_clear(&usage->counts, free);
    free(usage);
}

static void on_quota(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct quotas *self = context;
    struct namespace_usage *usage = ensure_usage(self, key_namespace(event->key));

    if (!cache_count(self->cache, usage->namespace))
        free_usage(map_remove(&self->usages, usage->namespace));
    else if (cache_event_changed_any(event, "spec metadata.uid"))
        reconciler_enqueue(reconciler, event->key);
    else if (cache_event_changed(event, "status"))
        timer_start(&usage->recount, RECOUNT_DELAY);
}

static void on_charged(struct reconciler *reconciler UNUSED, void *context,
                       struct cache_event *event)
{
    struct namespace_usage *usage =
        map_get(&((struct quotas *)context)->usages, key_namespace(event->key));

    if (!usage)
        return;

    const char *before = charge_text(cache_event_before(event));
    const char *after = charge_text(cache_event_after(event));
    if (text_eq(before, after))
        return;
    add_charge(usage, before, -1);
    add_charge(usage, after, 1);
    before ? recount(usage) : timer_start(&usage->recount, RECOUNT_DELAY);
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    const struct quotas *self = arg;
    struct namespace_usage *usage = map_get(&self->usages, key_namespace(event->key));

    if (!usage || (event->before.len && event->after.len))
        return;
    JS_EACH (key, cache_keys(self->cache, usage->namespace)) {
        JS_EACH_KEY (name, limit,
                     scan_tree(cache_peek(self->cache, js_str(key, "")), "spec.hard")) {
            if (!text_eq(counted_kind(name), kind_cache->id))
                continue;
            if (event->before.len)
                reconciler_enqueue(self->reconciler, js_str(key, ""));
            else
                timer_start(&usage->recount, RECOUNT_DELAY);
        }
    }
}

static void on_kinds(void *arg)
{
    const struct quotas *self = arg;

    reconciler_enqueue_all(self->reconciler, cache_keys(self->cache, NULL));
}

static void on_device_class(struct reconciler *reconciler UNUSED, void *context,
                            struct cache_event *event)
{
    if (cache_event_changed(event, "spec.extendedResourceName"))
        on_kinds(context);
}

void quota_start(const struct controllers *controllers)
{
    struct cluster *tenant = controllers->tenant;
    struct quotas *self = executor_alloc(controllers->executor, sizeof *self);

    *self = (struct quotas){
        controllers->caches,
        reconciler_new(controllers->executor, "resourcequota-controller", plan_quota, self),
        cluster_cache(tenant, &RES_RESOURCE_QUOTAS),
        cluster_cache(tenant, &RES_DEVICE_CLASSES),
        {cluster_cache(tenant, &RES_PODS), cluster_cache(tenant, &RES_SERVICES),
         cluster_cache(tenant, &RES_CLAIMS), cluster_cache(tenant, &RES_RESOURCE_CLAIMS)},
    };
    /* These first, or what they hold already would be counted twice. */
    for (size_t i = 0; i < COUNT(self->charged); i++)
        reconciler_watch_optional(self->reconciler, self->charged[i], on_charged);
    reconciler_watch_optional(self->reconciler, self->device_classes, on_device_class);
    reconciler_watch(self->reconciler, self->cache, on_quota);
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->reconciler, on_object, on_kinds, self});
    executor_own_map(controllers->executor, &self->usages, free_usage);
}
