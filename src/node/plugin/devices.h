/* The device plugins of this machine, and the devices that each offers. */
#pragma once

#include "node/node.h"
#include "node/plugin/call.h"

#define DEVICE_API "v1beta1"

struct device_plugin {
    struct node *node;
    const char *resource;
    int64_t capacity, allocatable;
    char *socket;
    char *healthy; /* a JSON list of IDs; NULL unless the plugin is connected */
    bool is_known; /* it has told this process the next two */
    bool needs_pre_start, has_preferences;
    bool is_awaited; /* it should connect any moment, so its last counts stand */
    unsigned failures;
    struct plugin_call call;
    struct timer retry, expiry;
};

/* `on_change` is called when any plugin's state has changed. */
bool devices_start(struct node *node, void (*on_change)(struct node *node), struct err *err);
void devices_stop(struct node *node);

/* The socket at which plugins register. */
const char *devices_socket(const struct node *node);
/* Serves it. The plugins that are running notice, and register again. */
bool devices_listen(struct node *node, struct err *err);
bool devices_add_plugin(struct node *node, const char *resource, const char *socket,
                        struct err *err);

/* NULL if no plugin has ever offered that resource here. */
const struct device_plugin *devices_plugin(const struct node *node, const char *resource);
/* By resource, as quantities: all devices, and the healthy ones. */
json_t *devices_capacity(const struct node *node);
json_t *devices_allocatable(const struct node *node);
