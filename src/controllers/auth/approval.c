/* Approves a joining node's first client certificate, and nodes' serving certificates. A request
 * that fails a check stays pending, with an Event, and an administrator may still approve it.
 * Renewals of client certificates go by RBAC, in signing_request.c. */
#include "contract/joining.h"
#include "controllers/auth/signing_request.h"
#include "controllers/registry.h"
#include "model/condition.h"

#include <string.h>

#define NODE_USER "system:node:"

struct approver {
    struct cache *requests, *nodes;
    struct cache_index *nodes_by_address;
};

static bool is_pending(const json_t *request)
{
    return request && !js_len(request, "status.conditions") &&
           text_among(js_str(request, "spec.signerName"), KUBELET_CLIENT " " KUBELET_SERVING);
}

static void index_pending(const json_t *request, json_t *values)
{
    if (is_pending(request))
        js_add_str(values, "");
}

static void index_by_address(const json_t *node, json_t *values)
{
    js_add_str(values, obj_name(node));
    JS_EACH (address, js_select(node, "status.addresses[].address"))
        if (!js_find(values, "", js_str(address, "")))
            json_array_append(values, address);
}

/* A token is good for any name, so it must not take over a node that is alive. */
static const char *check_joining(const struct approver *self, const char *name)
{
    return condition_is_true(cache_get(self->nodes, name), "Ready")
               ? scratch_printf("a node named %s is running; choose another name, or stop that one",
                                name)
               : NULL;
}

/* An address stays with the node that came first, until that one is deleted or dead. */
static const char *rival_for(const struct approver *self, const json_t *node, const char *host)
{
    JS_EACH (other, cache_index_list(self->nodes_by_address, host))
        if (!text_eq(obj_name(other), obj_name(node)) &&
            !js_is(condition_find(other, "Ready"), "status", "Unknown") &&
            obj_created(other) <= obj_created(node))
            return obj_name(other);
    return NULL;
}

static const char *check_serving(const struct approver *self, const json_t *node,
                                 const json_t *hosts)
{
    JS_EACH (each, hosts) {
        const char *host = js_str(each, ""), *rival = rival_for(self, node, host);

        if (strchr(host, '*') ||
            !js_find(cache_index_keys(self->nodes_by_address, host), "", obj_name(node)))
            return scratch_printf("\"%s\" is not among the addresses of node %s",
                                  text_cut(host, 253), obj_name(node));
        if (rival)
            return scratch_printf("%s is an address of node %s", host, rival);
    }
    return NULL;
}

static void plan_approval(struct plan *plan, void *context, const char *key)
{
    const struct approver *self = context;
    const json_t *request = cache_get(self->requests, key);
    struct certificate_request content = {0};
    const char *fault;

    if (!is_pending(request) || signing_request_read(request, &content))
        return;

    const char *name = content.common_name + strlen(NODE_USER);
    if (js_is(request, "spec.signerName", KUBELET_CLIENT)) {
        if (!js_contains(request, "spec.groups", JOIN_GROUP))
            return;
        fault = check_joining(self, name);
    } else {
        const json_t *node = cache_get(self->nodes, name);

        if (!js_len(node, "status.addresses") ||
            !js_contains(request, "spec.groups", "system:nodes") ||
            !js_is(request, "spec.username", content.common_name))
            return;
        fault = check_serving(self, node, content.hosts);
    }
    if (fault)
        plan_warn(plan, request, "NotApproved", "%s", fault);
    else
        signing_request_approve(plan, self->requests, request,
                                scratch_printf("Approved for node %s.", name));
}

void approval_start(const struct controllers *controllers)
{
    struct approver *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "node-approver", plan_approval, self);

    self->requests = cluster_cache(controllers->tenant, &RES_SIGNING_REQUESTS);
    self->nodes = cluster_cache(controllers->tenant, &RES_NODES);
    self->nodes_by_address = cache_index(self->nodes, index_by_address);
    reconciler_watch(reconciler, self->requests, NULL);
    reconciler_watch_with(reconciler, self->nodes, trigger_all_indexed,
                          cache_index(self->requests, index_pending));
}
