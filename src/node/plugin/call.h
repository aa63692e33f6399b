/* A call to a plugin, on a connection of its own. Requests and replies are the messages of
 * plugin.proto as JSON (cri/message.h). */
#pragma once

#include "base/json.h"
#include "net/grpc_client.h"
#include "net/loop.h"

/* `reply` is NULL unless the status is GRPC_OK. It may start the call again, or free its owner. */
typedef void plugin_reply_fn(void *arg, const struct grpc_status *status, json_t *reply);

/* Embedded in its owner, and zeroed. */
struct plugin_call {
    /* For a method that streams. It must not start or cancel the call. */
    void (*on_message)(void *arg, json_t *message);
    plugin_reply_fn *done; /* NULL unless it is running */
    void *arg;
    struct grpc_client *client;
    struct timer end;
    enum grpc_code code;
    char *outcome; /* the reply, or the status's text */
};

/* Takes the place of the one that is running. `name` is such as "GetInfo". `request` may be NULL.
 */
void plugin_call_start(struct plugin_call *call, const char *socket, const char *name,
                       const json_t *request, plugin_reply_fn *done, void *arg);
void plugin_call_cancel(struct plugin_call *call);
bool plugin_call_is_running(const struct plugin_call *call);
