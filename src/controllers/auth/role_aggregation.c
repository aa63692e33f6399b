/* The rules of ClusterRoles that gather those of others. */
#include "controllers/registry.h"
#include "kube/selector.h"

struct aggregator {
    struct cache *roles;
    struct cache_index *gathering;
};

static void index_gathering(const json_t *role, json_t *values)
{
    if (js_get(role, "aggregationRule"))
        js_add_str(values, "");
}

static bool selects(const json_t *selector, struct span role)
{
    SCRATCH;

    return role.len && selector_matches(selector, scan_tree(role, "metadata.labels"));
}

static void plan_role(struct plan *plan, void *context, const char *name)
{
    const struct aggregator *self = context;
    const json_t *role = cache_get(self->roles, name), *names = cache_keys(self->roles, NULL);
    json_t *desired = json_object(), *seen = json_object();

    if (!js_get(role, "aggregationRule"))
        return;
    JS_EACH (selector, js_get(role, "aggregationRule.clusterRoleSelectors")) {
        JS_EACH (other, names) {
            struct span source = cache_peek(self->roles, js_str(other, ""));

            if (js_is(other, "", name) || !selects(selector, source))
                continue;
            JS_EACH (rule, scan_tree(source, "rules")) {
                if (!json_object_get(seen, js_dump(rule)))
                    js_append(desired, "rules", rule);
                json_object_set(seen, js_dump(rule), json_true());
            }
        }
    }
    plan_update(plan, self->roles, role, desired, .owned = "rules");
}

static void on_role(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct aggregator *self = context;

    JS_EACH (name, cache_index_keys(self->gathering, "")) {
        struct span role = cache_peek(self->roles, js_str(name, ""));
        bool concerned = js_is(name, "", event->key);

        JS_EACH (selector, scan_tree(role, "aggregationRule.clusterRoleSelectors"))
            concerned |= selects(selector, event->before) || selects(selector, event->after);
        if (concerned)
            reconciler_enqueue(reconciler, js_str(name, ""));
    }
}

void role_aggregation_start(const struct controllers *controllers)
{
    struct aggregator *self = executor_alloc(controllers->executor, sizeof *self);

    self->roles = cluster_cache(controllers->tenant, &RES_CLUSTER_ROLES);
    self->gathering = cache_index(self->roles, index_gathering);
    reconciler_watch(reconciler_new(controllers->executor, "clusterrole-aggregation-controller",
                                    plan_role, self),
                     self->roles, on_role);
}
