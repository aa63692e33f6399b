/* One GET from a kubelet's own port, with a client's credentials. The kubelet asks only for
 * nodes/metrics or nodes/stats. The way through the API server needs nodes/proxy, which also allows
 * exec in every pod. */
#pragma once

#include "base/buf.h"
#include "kube/client.h"

struct kubelet_get;

struct kubelet_request {
    const json_t *node; /* as the client's server has it */
    const char *path;
    const json_t *tls; /* `nodes.kubeletTLS` of the configuration */
    /* Optional. It consumes what it can of a 200 reply's body, and the rest comes again. */
    void (*on_data)(void *arg, struct buf *received);
    /* Once, later, and after the request is freed. The body is what `on_data` has left. A failure's
     * message has nothing of the kubelet's own words. */
    void (*on_done)(void *arg, const struct kube_reply *reply);
    void *arg;
};

/* Credentials go only to a kubelet whose certificate is verified, unless `tls` says otherwise. */
struct kubelet_get *kubelet_get_start(struct kube_client *client,
                                      const struct kubelet_request *request);
void kubelet_get_pause(struct kubelet_get *get, bool paused);
/* Before the client is freed. No callback follows. NULL is fine. */
void kubelet_get_cancel(struct kubelet_get *get);
