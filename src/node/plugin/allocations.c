#include "node/plugin/allocations.h"

#include "model/resources.h"
#include "node/plugin/checkpoint.h"
#include "node/plugin/device_choice.h"
#include "node/plugin/devices.h"
#include "node/pod/pods.h"

#include <inttypes.h>

#define RETRY_DELAY (10 * SECOND)

struct allocations {
    struct checkpoint granted; /* by "UID/CONTAINER RESOURCE", as in device_choice.h */
    struct map needs;          /* likewise */
};

/* One container's need of one resource. */
struct need {
    struct node *node;
    const char *key;
    const struct device_plugin *plugin;
    char *draft;          /* the allocation that is being made, with its `offer` */
    char *failure;        /* of the last call; it stands while that is tried again */
    int64_t prepared_for; /* the restart count of the last PreStartContainer, or -1 */
    struct plugin_call call;
    struct timer retry;
};

void allocations_enqueue(struct node *node)
{
    MAP_EACH (slot, &node->allocations->needs)
        pods_enqueue(node, key_namespace(slot->key));
}

static void on_written(void *node)
{
    allocations_enqueue(node);
}

static void on_retry(void *arg)
{
    const struct need *need = arg;

    pods_enqueue(need->node, key_namespace(need->key));
}

static void conclude(struct need *need, const char *method, const char *problem)
{
    xreplace(&need->draft, NULL);
    xreplace(&need->failure, problem ? scratch_printf("%s of the device plugin for %s failed: %s",
                                                      method, need->plugin->resource, problem)
                                     : NULL);
    if (problem)
        timer_start(&need->retry, RETRY_DELAY);
    allocations_enqueue(need->node);
}

static void on_allocated(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct need *need = arg;
    struct checkpoint *granted = &need->node->allocations->granted;
    json_t *all = checkpoint_get(granted), *allocation = js_parse_text(need->draft);
    json_t *grant = json_array_get(js_get(reply, "containers"), 0);

    if (grant) {
        js_set(allocation, "grant", grant);
        json_object_set(all, need->key, allocation);
        checkpoint_set(granted, all);
    }
    conclude(need, "Allocate", grant ? NULL : reply ? "its reply is empty" : status->text);
}

static void allocate(struct need *need, const json_t *preferred)
{
    json_t *draft = js_parse_text(need->draft);
    json_t *ids = device_pick(js_get(draft, "offer"), preferred);

    js_del(draft, "offer");
    js_set(draft, "ids", ids);
    xreplace(&need->draft, js_dump(draft));
    plugin_call_start(&need->call, need->plugin->socket, "Allocate",
                      json_pack("{s[{so}]}", "containers", "ids", ids), on_allocated, need);
}

static void on_preferred(void *need, const struct grpc_status *status, json_t *reply)
{
    if (reply)
        allocate(need, js_get(json_array_get(js_get(reply, "containers"), 0), "ids"));
    else
        conclude(need, "GetPreferredAllocation", status->text);
}

static void on_prepared(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct need *need = arg;

    if (!reply)
        need->prepared_for = -1;
    conclude(need, "PreStartContainer", reply ? NULL : status->text);
}

static bool is_being_allocated(const struct node *node, const struct device_plugin *plugin)
{
    MAP_EACH (slot, &node->allocations->needs) {
        const struct need *other = slot->value;

        if (other->plugin == plugin && other->draft)
            return true;
    }
    return false;
}

/* Without those of pods that left no other trace while the node was down. */
static json_t *current_allocations(struct node *node)
{
    json_t *all = checkpoint_get(&node->allocations->granted);
    const json_t *known = pods_uids(node);

    JS_EACH (key, pods_all_read(node) ? js_keys(all) : NULL)
        if (!js_find(known, "", key_namespace(js_str(key, ""))))
            json_object_del(all, js_str(key, ""));
    checkpoint_set(&node->allocations->granted, all);
    return all;
}

static bool is_init(const json_t *pod, const json_t *container)
{
    return js_find(js_get(pod, "spec.initContainers"), "name", js_str(container, "name")) &&
           !js_is(container, "restartPolicy", "Always");
}

static bool begin_allocating(struct need *need, const json_t *pod, const json_t *container,
                             struct err *err)
{
    const struct device_plugin *plugin = need->plugin;
    int64_t count = amounts_units(js_get(container, "resources.limits"), plugin->resource);
    json_t *offer = device_offer(current_allocations(need->node), obj_uid(pod), plugin->resource,
                                 js_parse_text(plugin->healthy), count);

    if (!offer)
        return err_set(err, ERR_FAILED, "%s has fewer than %" PRId64 " healthy devices free",
                       plugin->resource, count);
    xreplace(&need->draft,
             js_dump(json_pack("{ss ss sb so}", "pod", obj_uid(pod), "resource", plugin->resource,
                               "isInit", is_init(pod, container), "offer", offer)));
    if (plugin->has_preferences && (int64_t)js_len(offer, "required") < count)
        plugin_call_start(&need->call, plugin->socket, "GetPreferredAllocation",
                          json_pack("{s[o]}", "containers", offer), on_preferred, need);
    else
        allocate(need, NULL);
    return true;
}

static json_t *grant_of(struct need *need, const json_t *pod, const json_t *container,
                        int64_t restart_count, struct err *err)
{
    const struct checkpoint *granted = &need->node->allocations->granted;
    const struct device_plugin *plugin = need->plugin;
    const json_t *allocation = json_object_get(checkpoint_get(granted), need->key);
    const char *problem = need->failure;

    if (allocation ? !plugin->is_known : !plugin->healthy)
        return err_null(err, plugin->is_awaited ? ERR_RETRY : ERR_FAILED,
                        "the device plugin for %s is not running", plugin->resource);
    if (!plugin_call_is_running(&need->call) && !timer_pending(&need->retry)) {
        if (!allocation) {
            if (!is_being_allocated(need->node, plugin) &&
                !begin_allocating(need, pod, container, err))
                return NULL;
        } else if (!checkpoint_is_on_disk(granted)) {
            problem = granted->problem;
        } else if (plugin->needs_pre_start && need->prepared_for != restart_count) {
            need->prepared_for = restart_count;
            plugin_call_start(&need->call, plugin->socket, "PreStartContainer",
                              js_pick(allocation, "ids"), on_prepared, need);
        } else {
            return js_get(allocation, "grant");
        }
    }
    return err_null(err, problem ? ERR_FAILED : ERR_RETRY, "%s",
                    problem ? problem : "its devices are being prepared");
}

static struct need *need_for(struct node *node, const json_t *pod, const json_t *container,
                             const struct device_plugin *plugin)
{
    struct map_entry *slot = map_entry(
        &node->allocations->needs,
        scratch_printf("%s/%s %s", obj_uid(pod), js_str(container, "name"), plugin->resource));

    if (!slot->value) {
        struct need *need = slot->value = NEW(struct need);

        *need =
            (struct need){node, slot->key, plugin, .prepared_for = -1, .retry = {on_retry, need}};
    }
    return slot->value;
}

json_t *allocations_grant(struct node *node, const json_t *pod, const json_t *container,
                          int64_t restart_count, struct err *err)
{
    const json_t *limits = js_get(container, "resources.limits");
    json_t *all = json_object();

    JS_EACH (resource, js_keys(limits)) {
        const struct device_plugin *plugin = devices_plugin(node, js_str(resource, ""));

        if (!plugin || amounts_units(limits, plugin->resource) <= 0)
            continue;

        const json_t *grant =
            grant_of(need_for(node, pod, container, plugin), pod, container, restart_count, err);
        if (!grant)
            return NULL;
        device_grant_add(all, grant);
    }
    return all;
}

static void free_need(void *arg)
{
    struct need *need = arg;

    plugin_call_cancel(&need->call);
    timer_stop(&need->retry);
    free(need->draft);
    free(need->failure);
    free(need);
}

void allocations_release(struct node *node, const char *uid)
{
    struct allocations *allocations = node->allocations;
    json_t *all = checkpoint_get(&allocations->granted);
    size_t needs = allocations->needs.count;

    MAP_EACH (slot, &allocations->needs)
        if (text_eq(key_namespace(slot->key), uid))
            free_need(map_remove(&allocations->needs, slot->key));
    JS_EACH (key, js_keys(all))
        if (text_eq(key_namespace(js_str(key, "")), uid))
            json_object_del(all, js_str(key, ""));
    checkpoint_set(&allocations->granted, all);
    if (allocations->needs.count != needs)
        allocations_enqueue(node);
}

bool allocations_start(struct node *node, struct err *err)
{
    SCRATCH;

    node->allocations =
        NEW_WITH(struct allocations, .granted = {.on_written = on_written, .arg = node});
    return checkpoint_open(&node->allocations->granted,
                           scratch_printf("%s/allocations.json", node->options.data_dir), err);
}

void allocations_stop(struct node *node)
{
    map_clear(&node->allocations->needs, free_need);
    checkpoint_close(&node->allocations->granted);
    free(node->allocations);
}
