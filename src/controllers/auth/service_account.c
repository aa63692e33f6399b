/* The account `default` in each namespace, without which pods are refused. */
#include "controllers/registry.h"

#define ACCOUNT "default"

struct accounts {
    struct cache *namespaces, *accounts;
};

static void plan_account(struct plan *plan, void *context, const char *name)
{
    const struct accounts *self = context;
    const json_t *namespace = cache_get(self->namespaces, name);

    if (namespace && !obj_deleting(namespace) &&
        !cache_has(self->accounts, key_join(name, ACCOUNT)))
        plan_create(plan, self->accounts, obj_new(&RES_SERVICE_ACCOUNTS, name, ACCOUNT));
}

static void on_account(struct reconciler *reconciler, void *context UNUSED,
                       struct cache_event *event)
{
    if (!event->after.len && text_eq(key_name(event->key), ACCOUNT))
        reconciler_enqueue(reconciler, key_namespace(event->key));
}

void service_account_start(const struct controllers *controllers)
{
    struct accounts *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "serviceaccount-controller", plan_account, self);

    self->namespaces = cluster_cache(controllers->tenant, &RES_NAMESPACES);
    self->accounts = cluster_cache(controllers->tenant, &RES_SERVICE_ACCOUNTS);
    reconciler_watch(reconciler, self->namespaces, NULL);
    reconciler_watch(reconciler, self->accounts, on_account);
}
