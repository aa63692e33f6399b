/* A token Secret that an old cluster made for an account is marked invalid after a year without
 * use, and deleted after another. Secrets that users made, which no account lists, are left alone.
 */
#include "base/int.h"
#include "controllers/registry.h"
#include "kube/well_known.h"

#include <string.h>

#define LAST_USED "kubernetes.io/legacy-token-last-used"
#define INVALID_SINCE "kubernetes.io/legacy-token-invalid-since"
/* The API server records there since when it has noted each use. */
#define TRACKING "kube-system/kube-apiserver-legacy-service-account-token-tracking"
#define DAY (24 * HOUR)
#define UNUSED_FOR (365 * DAY)

struct cleaner {
    struct cache *secrets, *accounts, *pods, *config_maps;
    struct cache_index *tokens; /* under their namespace, and all under "" */
};

/* 0 for anything but a date. */
static int64_t end_of_day(const char *date)
{
    int64_t start = date ? clock_parse(scratch_printf("%sT00:00:00Z", date)) : 0;

    return start ? start + DAY : 0;
}

static bool was_generated(const struct cleaner *self, const json_t *secret)
{
    const char *name = obj_annotation(secret, "kubernetes.io/service-account.name");
    const json_t *account =
        name ? cache_get(self->accounts, key_join(obj_namespace(secret), name)) : NULL;

    return js_is(secret, "type", TOKEN_SECRET_TYPE) &&
           js_find(js_get(account, "secrets"), "name", obj_name(secret));
}

/* Any string in a pod's spec counts, which can only spare a Secret. */
static bool is_named_by_a_pod(const struct cleaner *self, const json_t *secret)
{
    const char *quoted = scratch_printf("\"%s\"", obj_name(secret));

    JS_EACH (key, cache_keys(self->pods, obj_namespace(secret))) {
        struct span spec = scan_get(cache_peek(self->pods, js_str(key, "")), "spec");

        if (spec.len && memmem(spec.start, spec.len, quoted, strlen(quoted)))
            return true;
    }
    return false;
}

static void plan_cleaning(struct plan *plan, void *context, const char *key)
{
    const struct cleaner *self = context;
    const json_t *secret = cache_get(self->secrets, key);
    const char *last_used = obj_label(secret, LAST_USED);
    int64_t tracked = end_of_day(js_str(cache_get(self->config_maps, TRACKING), "data.since"));
    int64_t invalid = end_of_day(obj_label(secret, INVALID_SINCE));
    int64_t since =
        int_max(int_max(tracked, obj_created(secret)), int_max(end_of_day(last_used), invalid));

    if (!tracked || (last_used && !end_of_day(last_used)) || obj_deleting(secret) ||
        !was_generated(self, secret) || !plan_is_due(plan, since + UNUSED_FOR) ||
        is_named_by_a_pod(self, secret))
        return;
    if (invalid) {
        plan_delete(plan, self->secrets, secret, .if_unchanged = true);
        return;
    }

    json_t *desired = js_pick(secret, "metadata.labels");
    obj_set_label(desired, INVALID_SINCE, text_cut(clock_format(plan->now), strlen("2006-01-02")));
    plan_update(plan, self->secrets, secret, desired, .owned = "metadata.labels");
}

static void index_tokens(const json_t *secret, json_t *places)
{
    if (js_is(secret, "type", TOKEN_SECRET_TYPE)) {
        js_add_str(places, obj_namespace(secret));
        js_add_str(places, "");
    }
}

static bool is_read(const void *arg UNUSED, const char *key, struct span object)
{
    return text_eq(key, TRACKING) || scan_is(object, "type", TOKEN_SECRET_TYPE);
}

static void on_change(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct cleaner *self = context;

    if (event->cache == self->secrets && scan_is(event->after, "type", TOKEN_SECRET_TYPE))
        reconciler_enqueue(reconciler, event->key);
    else if (event->cache == self->config_maps && text_eq(event->key, TRACKING))
        reconciler_enqueue_all(reconciler, cache_index_keys(self->tokens, ""));
    else if (event->cache == self->accounts || (event->cache == self->pods && !event->after.len))
        reconciler_enqueue_all(reconciler,
                               cache_index_keys(self->tokens, key_namespace(event->key)));
}

void legacy_token_cleaner_start(const struct controllers *controllers)
{
    struct cluster *tenant = controllers->tenant;
    struct cleaner *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "legacy-token-cleaner", plan_cleaning, self);

    *self = (struct cleaner){cluster_sparse_cache(tenant, &RES_SECRETS, is_read, NULL),
                             cluster_cache(tenant, &RES_SERVICE_ACCOUNTS),
                             cluster_cache(tenant, &RES_PODS),
                             cluster_sparse_cache(tenant, &RES_CONFIG_MAPS, is_read, NULL)};
    self->tokens = cache_index(self->secrets, index_tokens);
    reconciler_watch(reconciler, self->secrets, on_change);
    reconciler_watch(reconciler, self->accounts, on_change);
    reconciler_watch(reconciler, self->pods, on_change);
    reconciler_watch(reconciler, self->config_maps, on_change);
}
