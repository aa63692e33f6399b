#include "node/plugin/watcher.h"

#include "base/file.h"
#include "base/log.h"
#include "kube/dns_name.h"
#include "node/plugin/devices.h"

#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FOLDERS "device-plugins plugins plugins_registry pods"

enum {
    /* Then a socket at which nothing listens counts as left behind. */
    MAX_CONNECTS = 8
};

struct plugin_watcher {
    void (*on_drivers)(struct node *node);
    struct event *notices;
    struct timer scan;
    struct map sockets; /* by path */
    bool is_settled;
};

struct plugin {
    struct node *node;
    const char *path;
    ino_t inode;
    int64_t made_at; /* in nanoseconds */
    char *driver;    /* as far as it has answered */
    char *problem;   /* of the last try, or NULL */
    bool is_driver;  /* a registered one */
    bool was_asked;
    unsigned failures;
    struct plugin_call call;
    struct timer retry;
};

bool plugin_watcher_is_settled(const struct node *node)
{
    return node->plugin_watcher->is_settled;
}

/* Of two with one name, as during an upgrade, the newer counts. */
json_t *plugin_watcher_drivers(const struct node *node)
{
    json_t *drivers = json_object(), *times = json_object();

    MAP_EACH (slot, &node->plugin_watcher->sockets) {
        const struct plugin *plugin = slot->value;
        json_t *driver = plugin->is_driver ? js_parse_text(plugin->driver) : NULL;
        const char *name = js_str(driver, "name");

        if (driver && plugin->made_at >= json_integer_value(json_object_get(times, name))) {
            json_object_set(drivers, name, driver);
            json_object_set(times, name, json_integer(plugin->made_at));
        }
    }
    return drivers;
}

static void announce(struct node *node)
{
    struct plugin_watcher *watcher = node->plugin_watcher;
    bool all_asked = true;

    MAP_EACH (slot, &watcher->sockets)
        all_asked &= ((const struct plugin *)slot->value)->was_asked;
    watcher->is_settled |= all_asked;
    watcher->on_drivers(node);
}

static void note_outcome(struct plugin *plugin, const char *problem)
{
    if (problem && !text_eq(problem, plugin->problem))
        log_warn("register the plugin at %s: %s", plugin->path, text_one_line(problem));
    xreplace(&plugin->problem, problem);
    if (!problem || !plugin->was_asked) {
        plugin->was_asked = true;
        announce(plugin->node);
    }
}

static void retry_later(struct plugin *plugin)
{
    timer_start(&plugin->retry, clock_backoff(plugin->failures++, SECOND / 10, 2 * MINUTE));
}

static void on_told(void *arg, const struct grpc_status *status UNUSED, json_t *reply UNUSED)
{
    struct plugin *plugin = arg;

    if (plugin->problem)
        retry_later(plugin);
}

static void conclude(struct plugin *plugin, const char *problem)
{
    note_outcome(plugin, problem);
    plugin_call_start(
        &plugin->call, plugin->path, "NotifyRegistrationStatus",
        json_pack("{sb so}", "registered", !problem, "error", js_string(problem ? problem : "")),
        on_told, plugin);
}

static void on_capabilities(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct plugin *plugin = arg;
    json_t *driver = js_parse_text(plugin->driver);

    if (!reply) {
        conclude(plugin, scratch_printf("NodeGetCapabilities failed: %s", status->text));
        return;
    }
    js_set(driver, "capabilities", js_select(reply, "capabilities[].rpc.type"));
    xreplace(&plugin->driver, js_dump(driver));
    plugin->is_driver = true;
    log_info("CSI driver %s has registered", js_str(driver, "name"));
    conclude(plugin, NULL);
}

static const char *node_info_problem(const struct node *node, const json_t *info)
{
    const json_t *own = cache_get(node->node_cache, node->options.name);

    JS_EACH_KEY (key, value, js_get(info, "topology.segments"))
        if (obj_label(own, key) && !js_is(value, "", obj_label(own, key)))
            return scratch_printf("its topology has %s=%s, but the Node's label says %s", key,
                                  js_str(value, ""), obj_label(own, key));
    return js_get(info, "node_id") ? NULL : "NodeGetInfo gave no node ID";
}

static void on_node_info(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct plugin *plugin = arg;
    const json_t *driver = js_union(reply, js_parse_text(plugin->driver));
    const char *problem = reply ? node_info_problem(plugin->node, reply)
                                : scratch_printf("NodeGetInfo failed: %s", status->text);

    if (problem) {
        conclude(plugin, problem);
        return;
    }
    xreplace(&plugin->driver, js_dump(driver));
    plugin_call_start(&plugin->call, js_str(driver, "socket"), "NodeGetCapabilities", NULL,
                      on_capabilities, plugin);
}

static const char *driver_problem(const json_t *info)
{
    if (!js_is(info, "type", "CSIPlugin"))
        return scratch_printf("sublet node has no plugins of the type \"%s\"",
                              js_str(info, "type"));
    if (!is_dns_subdomain(text_lower(js_str(info, "name"))))
        return scratch_printf("\"%s\" is not a valid name for a driver", js_str(info, "name"));
    JS_EACH (each, js_get(info, "versions"))
        if (text_starts(js_str(each, ""), "1.") || text_starts(js_str(each, ""), "v1."))
            return NULL;
    return "it supports no version 1.x of CSI";
}

static void on_info(void *arg, const struct grpc_status *status, json_t *info)
{
    struct plugin *plugin = arg;
    const char *name = js_str(info, "name");
    const char *socket = js_get(info, "endpoint") ? js_str(info, "endpoint") : plugin->path;
    struct err err;

    if (!info) {
        note_outcome(plugin, status->text);
        if (status->code != GRPC_UNAVAILABLE || plugin->failures < MAX_CONNECTS)
            retry_later(plugin);
    } else if (js_is(info, "type", "DevicePlugin")) {
        conclude(plugin, !js_contains(info, "versions", DEVICE_API)
                             ? "it does not support version " DEVICE_API
                         : devices_add_plugin(plugin->node, name, socket, &err) ? NULL
                                                                                : err.text);
    } else if (driver_problem(info)) {
        conclude(plugin, driver_problem(info));
    } else {
        xreplace(&plugin->driver,
                 js_dump(json_pack("{ss so}", "name", name, "socket", js_string(socket))));
        plugin_call_start(&plugin->call, socket, "NodeGetInfo", NULL, on_node_info, plugin);
    }
}

static void ask(void *arg)
{
    struct plugin *plugin = arg;

    plugin_call_start(&plugin->call, plugin->path, "GetInfo", NULL, on_info, plugin);
}

static void free_plugin(void *arg)
{
    struct plugin *plugin = arg;

    plugin_call_cancel(&plugin->call);
    timer_stop(&plugin->retry);
    free(plugin->driver);
    free(plugin->problem);
    free(plugin);
}

static const char *in_kubelet_dir(const struct node *node, const char *name)
{
    return scratch_printf("%s/%s", node->options.kubelet_dir, name);
}

/* With an inode of 0 unless there is a socket. */
static struct plugin look_at(struct node *node, const char *path)
{
    struct stat status;

    if (stat(path, &status) || !S_ISSOCK(status.st_mode))
        return (struct plugin){0};
    return (struct plugin){node, path, status.st_ino,
                           status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec};
}

static void scan(void *arg)
{
    struct node *node = arg;
    struct map *sockets = &node->plugin_watcher->sockets;
    const char *folder = in_kubelet_dir(node, "plugins_registry");
    const char **names = file_list(folder, &(struct err){0});

    MAP_EACH (slot, sockets) {
        const struct plugin *known = slot->value, found = look_at(node, slot->key);

        if (found.inode != known->inode || found.made_at != known->made_at)
            free_plugin(map_remove(sockets, slot->key));
    }
    for (; names && *names; names++) {
        struct plugin found = look_at(node, scratch_printf("%s/%s", folder, *names));

        if (!found.inode || map_get(sockets, found.path))
            continue;

        struct map_entry *slot = map_entry(sockets, found.path);
        struct plugin *plugin = slot->value = NEW(struct plugin);
        *plugin = found;
        plugin->path = slot->key;
        plugin->retry = (struct timer){ask, plugin};
        ask(plugin);
    }
    announce(node);
}

static void on_notice(evutil_socket_t fd, short what UNUSED, void *arg)
{
    char notices[4096];

    /* A socket appears a moment before its plugin listens. */
    while (read(fd, notices, sizeof notices) > 0)
        timer_start(&((struct plugin_watcher *)arg)->scan, SECOND / 20);
}

static bool is_served(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    return snprintf(address.sun_path, sizeof address.sun_path, "%s", path) <
               (int)sizeof address.sun_path &&
           fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof address);
}

static bool take_over(struct node *node, struct err *err)
{
    struct plugin_watcher *watcher = node->plugin_watcher;
    const char *folders = FOLDERS, *registry = in_kubelet_dir(node, "plugins_registry");

    if (is_served(devices_socket(node)))
        return err_set(err, ERR_FAILED, "another kubelet uses %s", node->options.kubelet_dir);
    for (const char *name; (name = text_next(&folders, ' '));)
        if (!file_make_dirs(in_kubelet_dir(node, name), 0750, err))
            return false;

    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return err_errno(err, "watch %s", registry);
    watcher->notices = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_notice, watcher);
    if (inotify_add_watch(fd, registry, IN_CREATE | IN_DELETE | IN_MOVE) < 0)
        return err_errno(err, "watch %s", registry);
    return devices_listen(node, err);
}

void plugin_watcher_start(struct node *node, void (*on_drivers)(struct node *node))
{
    SCRATCH;
    struct plugin_watcher *watcher = node->plugin_watcher =
        NEW_WITH(struct plugin_watcher, on_drivers, .scan = {scan, node});
    struct err err;

    if (take_over(node, &err)) {
        event_add(watcher->notices, NULL);
        timer_start(&watcher->scan, 0);
    } else {
        log_warn("this node has no CSI drivers or device plugins: %s; see --kubelet-dir", err.text);
        watcher->is_settled = true;
    }
}

void plugin_watcher_stop(struct node *node)
{
    loop_close(&node->plugin_watcher->notices);
    timer_stop(&node->plugin_watcher->scan);
    map_clear(&node->plugin_watcher->sockets, free_plugin);
    free(node->plugin_watcher);
}
