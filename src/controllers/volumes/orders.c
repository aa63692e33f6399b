#include "controllers/volumes/local.h"

/* How soon an open order notices that its node has been deleted. */
#define RECHECK (15 * SECOND)

static const char *owner_id(const char *kind, const char *key)
{
    return scratch_printf("%s %s", kind, key);
}

static void index_owner(const json_t *order, json_t *values)
{
    js_add_str(values, owner_id(js_str(order, "spec.owner.kind"), js_str(order, "spec.owner.key")));
}

static void on_order(struct reconciler *reconciler, void *owners, struct cache_event *event)
{
    const json_t *owner = js_get(cache_event_object(event), "spec.owner");

    if (js_is(owner, "kind", cache_resource(owners)->kind))
        reconciler_enqueue(reconciler, js_str(owner, "key"));
}

void orders_watch(struct local_storage *self, struct reconciler *reconciler, struct cache *owners)
{
    self->orders_by_owner = cache_index(self->orders, index_owner);
    reconciler_watch(reconciler, owners, NULL);
    reconciler_watch_with(reconciler, self->orders, on_order, owners);
    reconciler_needs(reconciler, self->nodes);
}

json_t *orders_of(const struct local_storage *self, const struct cache *owners, const char *key)
{
    const char *id = owner_id(cache_resource(owners)->kind, key);

    return json_array_get(cache_index_list(self->orders_by_owner, id), 0);
}

static json_t *describe(struct folder_request request)
{
    json_t *order = obj_new(&RES_FOLDER_ORDERS, NULL, key_name(request.handle));

    js_set(order, "spec",
           json_pack("{ss ss ss* s{ss ss}}", "node", key_namespace(request.handle), "action",
                     request.action, "source", request.source, "owner", "kind",
                     js_str(request.owner, "kind"), "key", obj_key(request.owner)));
    return order;
}

/* If true, the plan goes on only when the server agrees. */
static bool node_is_gone(struct plan *plan, const struct local_storage *self, const char *node)
{
    if (cache_has(self->nodes, node))
        return false;
    plan_confirm_gone(plan, self->nodes, node, NULL);
    return true;
}

bool orders_place(struct plan *plan, const struct local_storage *self,
                  struct folder_request request, const char **failure)
{
    const char *node = key_namespace(request.handle), *name = key_name(request.handle);
    const json_t *order = cache_get(self->orders, name), *wanted = describe(request);
    bool removes = text_eq(request.action, FOLDER_REMOVE);
    bool is_own = json_equal(js_get(order, "spec.owner"), js_get(wanted, "spec.owner"));

    *failure = NULL;
    if (!*node || !folder_name_is_valid(name)) {
        *failure =
            scratch_printf("\"%s\" is not the handle of a folder, NODE/NAME", request.handle);
        return removes;
    }
    if (is_own && js_is(order, "status.done", request.action) && folder_order_is_done(order))
        return true;
    if (node_is_gone(plan, self, node)) {
        *failure = scratch_printf("the node %s, which holds the folder %s, is gone", node, name);
        plan_again_at(plan, plan->now + RECHECK);
        return removes;
    }
    if (!order)
        plan_create(plan, self->orders, wanted, .subject = request.owner);
    else if (is_own && removes && !js_is(order, "spec.action", FOLDER_REMOVE))
        plan_update(plan, self->orders, order, wanted, .owned = "spec.action");
    else if (is_own && js_get(order, "status.failure"))
        *failure = scratch_printf("node %s: %s", node, js_str(order, "status.failure"));
    /* Another owner's order for the same folder is waited out too. */
    plan_again_at(plan, plan->now + (order && !is_own ? SECOND : RECHECK));
    return false;
}

void orders_withdraw(struct plan *plan, const struct local_storage *self, const json_t *order)
{
    if (js_is(order, "spec.action", FOLDER_MAKE))
        plan_update(plan, self->orders, order,
                    json_pack("{s{ss}}", "spec", "action", FOLDER_REMOVE), .owned = "spec.action");
    else if (js_is(order, "spec.action", FOLDER_FIND) || folder_order_is_done(order) ||
             node_is_gone(plan, self, js_str(order, "spec.node")))
        plan_delete(plan, self->orders, order);
    else
        plan_again_at(plan, plan->now + RECHECK);
}
