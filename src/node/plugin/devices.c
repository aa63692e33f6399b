#include "node/plugin/devices.h"

#include "base/file.h"
#include "base/log.h"
#include "kube/dns_name.h"
#include "net/grpc_server.h"
#include "node/plugin.pb-c.h"
#include "node/plugin/checkpoint.h"
#include "node/volume/tree.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define AWAITED_FOR MINUTE
#define CAPACITY_KEPT_FOR (5 * MINUTE)

enum {
    MAX_TRIES = 8,
    MAX_NAME = 63,
    MAX_REGISTRATION_BYTES = 64 << 10
};

struct devices {
    void (*on_change)(struct node *node);
    struct grpc_server *server;
    struct map plugins;       /* by resource */
    struct checkpoint counts; /* by resource: {capacity, allocatable} */
};

const struct device_plugin *devices_plugin(const struct node *node, const char *resource)
{
    return map_get(&node->devices->plugins, resource);
}

static json_t *amounts_of(const struct node *node, bool only_healthy)
{
    json_t *amounts = json_object();

    MAP_EACH (slot, &node->devices->plugins) {
        const struct device_plugin *plugin = slot->value;
        int64_t count = only_healthy ? plugin->allocatable : plugin->capacity;

        json_object_set(amounts, slot->key, json_string(scratch_printf("%" PRId64, count)));
    }
    return amounts;
}

json_t *devices_capacity(const struct node *node)
{
    return amounts_of(node, false);
}

json_t *devices_allocatable(const struct node *node)
{
    return amounts_of(node, true);
}

static void set_counts(struct device_plugin *plugin, int64_t capacity, int64_t allocatable)
{
    struct devices *devices = plugin->node->devices;
    json_t *counts = checkpoint_get(&devices->counts);

    plugin->capacity = capacity;
    plugin->allocatable = allocatable;
    plugin->is_awaited = false;
    json_object_set(counts, plugin->resource,
                    json_pack("{sI sI}", "capacity", capacity, "allocatable", allocatable));
    checkpoint_set(&devices->counts, counts);
    devices->on_change(plugin->node);
}

static void lose(struct device_plugin *plugin, const char *why)
{
    if (plugin->capacity || plugin->socket)
        log_warn("the device plugin for %s is gone: %s", plugin->resource, why);
    xreplace(&plugin->healthy, NULL);
    timer_start(&plugin->expiry, CAPACITY_KEPT_FOR);
    set_counts(plugin, plugin->capacity, 0);
}

static void on_expiry(void *arg)
{
    struct device_plugin *plugin = arg;

    if (plugin->is_awaited)
        lose(plugin, "it has listed no devices");
    else
        set_counts(plugin, 0, 0);
}

static void on_list(void *arg, json_t *list)
{
    struct device_plugin *plugin = arg;
    json_t *all = json_object(), *healthy = json_object();

    JS_EACH (device, js_get(list, "devices")) {
        json_object_set(all, js_str(device, "id"), json_true());
        if (js_is(device, "health", "Healthy"))
            json_object_set(healthy, js_str(device, "id"), json_true());
    }
    timer_stop(&plugin->expiry);
    xreplace(&plugin->healthy, js_dump(js_keys(healthy)));
    set_counts(plugin, (int64_t)json_object_size(all), (int64_t)json_object_size(healthy));
}

static void on_list_ended(void *plugin, const struct grpc_status *status, json_t *reply UNUSED)
{
    lose(plugin, status->text);
}

static void on_options(void *arg, const struct grpc_status *status, json_t *options)
{
    struct device_plugin *plugin = arg;

    if (options) {
        plugin->is_known = true;
        plugin->needs_pre_start = js_bool(options, "needs_pre_start");
        plugin->has_preferences = js_bool(options, "has_preferences");
        plugin_call_start(&plugin->call, plugin->socket, "ListAndWatch", NULL, on_list_ended,
                          plugin);
    } else if (plugin->failures < MAX_TRIES) {
        /* Some register a moment before they listen. */
        timer_start(&plugin->retry, clock_backoff(plugin->failures++, SECOND / 10, MINUTE));
    } else {
        lose(plugin, status->text);
    }
}

static void ask_options(void *arg)
{
    struct device_plugin *plugin = arg;

    plugin_call_start(&plugin->call, plugin->socket, "GetDevicePluginOptions", NULL, on_options,
                      plugin);
}

static struct device_plugin *await_plugin(struct node *node, const char *resource)
{
    struct map_entry *slot = map_entry(&node->devices->plugins, resource);
    struct device_plugin *plugin = slot->value;

    if (!plugin) {
        plugin = slot->value = NEW(struct device_plugin);
        *plugin =
            (struct device_plugin){node, slot->key, .call = {on_list},
                                   .retry = {ask_options, plugin}, .expiry = {on_expiry, plugin}};
    }
    plugin->is_awaited = true;
    timer_start(&plugin->expiry, AWAITED_FOR);
    return plugin;
}

/* Any other name would have the API server refuse the Node's whole status. */
static bool is_extended_resource(const char *resource)
{
    const char *name = key_name(resource), *domain = key_namespace(resource);
    size_t len = strlen(name);

    for (size_t i = 0; i < len; i++)
        if (!isalnum((unsigned char)name[i]) && !(i && i < len - 1 && strchr("-_.", name[i])))
            return false;
    return len && len <= MAX_NAME && is_dns_subdomain(domain) &&
           !text_ends(domain, "kubernetes.io") && !text_starts(domain, "requests.");
}

bool devices_add_plugin(struct node *node, const char *resource, const char *socket,
                        struct err *err)
{
    if (!is_extended_resource(resource))
        return err_set(err, ERR_INVALID,
                       "\"%s\" is not the name of an extended resource, such as example.com/gpu",
                       text_one_line(resource));

    struct device_plugin *plugin = await_plugin(node, resource);
    log_info("a device plugin has registered %s", resource);
    xreplace(&plugin->socket, socket);
    xreplace(&plugin->healthy, NULL);
    plugin->failures = 0;
    timer_stop(&plugin->retry);
    ask_options(plugin);
    return true;
}

static const char *in_folder(const struct node *node, const char *name)
{
    return scratch_printf("%s/device-plugins/%s", node->options.kubelet_dir, name);
}

const char *devices_socket(const struct node *node)
{
    return in_folder(node, "kubelet.sock");
}

static bool take_registration(struct node *node, const Plugin__DeviceRegistration *request,
                              struct err *err)
{
    if (!request)
        return err_set(err, ERR_INVALID, "the request is malformed");
    if (!text_eq(request->version, DEVICE_API))
        return err_set(err, ERR_INVALID, "this node speaks only " DEVICE_API ", not \"%s\"",
                       text_one_line(request->version));
    if (!tree_is_name(request->endpoint))
        return err_set(err, ERR_INVALID, "the endpoint must be the name of a socket in %s",
                       in_folder(node, ""));
    return devices_add_plugin(node, request->resource, in_folder(node, request->endpoint), err);
}

static void on_register(struct grpc_call *call, const struct grpc_method *method UNUSED,
                        const char *bytes, size_t len, void *node)
{
    struct grpc_status status = {GRPC_OK};
    struct err err;

    if (take_registration(node, grpc_unpack(&plugin__device_registration__descriptor, bytes, len),
                          &err)) {
        grpc_call_send(call, &(struct buf){0});
    } else {
        log_warn("refuse a device plugin: %s", err.text);
        grpc_fail(&status, GRPC_INVALID_ARGUMENT, "%s", err.text);
    }
    grpc_call_finish(call, &status);
}

bool devices_listen(struct node *node, struct err *err)
{
    static const struct grpc_method method = {"/" DEVICE_API ".Registration/Register", on_register};
    const char **names = file_list(in_folder(node, ""), err);
    struct stat status;

    /* Some plugins watch for the loss of their socket, and others for a new one of the node's. */
    for (; names && *names; names++)
        if (!lstat(in_folder(node, *names), &status) && S_ISSOCK(status.st_mode))
            unlink(in_folder(node, *names));
    node->devices->server = grpc_server_new(
        devices_socket(node),
        &(struct grpc_service){&method, 1, MAX_REGISTRATION_BYTES, MAX_REGISTRATION_BYTES, node},
        err);
    return node->devices->server;
}

bool devices_start(struct node *node, void (*on_change)(struct node *node), struct err *err)
{
    SCRATCH;

    node->devices = NEW_WITH(struct devices, on_change);
    if (!checkpoint_open(&node->devices->counts,
                         scratch_printf("%s/devices.json", node->options.data_dir), err))
        return false;
    JS_EACH_KEY (resource, counts, checkpoint_get(&node->devices->counts)) {
        struct device_plugin *plugin = await_plugin(node, resource);

        plugin->capacity = js_int(counts, "capacity");
        plugin->allocatable = js_int(counts, "allocatable");
    }
    return true;
}

static void free_plugin(void *arg)
{
    struct device_plugin *plugin = arg;

    plugin_call_cancel(&plugin->call);
    timer_stop(&plugin->retry);
    timer_stop(&plugin->expiry);
    free(plugin->socket);
    free(plugin->healthy);
    free(plugin);
}

void devices_stop(struct node *node)
{
    grpc_server_free(node->devices->server);
    map_clear(&node->devices->plugins, free_plugin);
    checkpoint_close(&node->devices->counts);
    free(node->devices);
}
