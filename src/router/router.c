#include "router/router.h"

#include "base/file.h"
#include "base/int.h"
#include "base/log.h"
#include "base/metrics.h"
#include "contract/router_name.h"
#include "kube/client.h"
#include "kube/cluster.h"
#include "net/loop.h"
#include "net/monitor.h"
#include "router/passthrough.h"
#include "spec/objects.h"

#include <sys/resource.h>

#define PATIENCE (10 * SECOND)
#define ASK_AGAIN_AFTER (5 * SECOND)

enum {
    MAX_IN_FLIGHT = 4,
    MAX_CONNECTIONS = 65536,
    OTHER_DESCRIPTORS = 128,
};

struct router {
    struct router_options options;
    struct cache *services;
    int fd; /* clients wait in its queue until the Services are known */
    struct passthrough *passthrough;
    struct timer retry, shutdown;
    bool has_warned;
};

bool router_target(const json_t *service, const char *domain, struct address *target)
{
    int64_t port = js_int(js_find(js_get(service, "spec.ports"), "name", "https"), "port");

    return text_eq(obj_annotation(service, ANNOTATION_ROUTER_DOMAIN), domain) && port &&
           address_from_ip(target, js_str(service, "spec.clusterIP"), (uint16_t)port);
}

static bool find(void *arg, const char *name, struct address *target)
{
    const struct router *router = arg;
    const char *domain = router->options.domain, *namespace = router_name_namespace(name, domain);

    return namespace && router_target(cache_get(router->services, key_join(namespace, OWN_NAME)),
                                      domain, target);
}

/* A connection takes two descriptors. */
static size_t connection_limit(void)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur > 2 * MAX_CONNECTIONS + OTHER_DESCRIPTORS)
        return MAX_CONNECTIONS;
    return (size_t)int_max(((int64_t)files.rlim_cur - OTHER_DESCRIPTORS) / 2, 1);
}

static void ask_again(void *arg)
{
    struct router *router = arg;

    if (cache_state(router->services) != CACHE_UNAVAILABLE)
        return;
    cache_retry(router->services);
    timer_start(&router->retry, ASK_AGAIN_AFTER);
}

static void on_state(void *arg)
{
    struct router *router = arg;
    enum cache_state state = cache_state(router->services);

    if (state == CACHE_UNAVAILABLE) {
        if (!router->has_warned)
            log_warn("cannot list the host's Services; let the router list and watch those named "
                     "\"" OWN_NAME "\" in all namespaces");
        router->has_warned = true;
        timer_start(&router->retry, ASK_AGAIN_AFTER);
    } else if (state == CACHE_SYNCED && !router->passthrough) {
        router->passthrough = passthrough_new(
            router->fd, (struct passthrough_options){find, router, connection_limit(),
                                                     router->options.max_per_tenant, PATIENCE});
        router->fd = -1;
    }
}

static bool is_ready(void *arg)
{
    const struct router *router = arg;

    return router->passthrough && !timer_pending(&router->shutdown);
}

static void stop(void *arg UNUSED)
{
    loop_stop();
}

/* A load balancer sends clients for a while after the pod was told to stop. */
static void on_signal(void *arg)
{
    struct router *router = arg;

    timer_start(&router->shutdown, is_ready(router) ? router->options.shutdown_delay : 0);
}

static void serve(struct router *router, struct kube_client *client)
{
    struct cluster *host = cluster_new("host", client, NULL);

    router->services = cluster_cache_with(
        host, &RES_SERVICES,
        (struct cache_options){.label_selector = OBJECTS_SELECTOR, .name = OWN_NAME});
    cache_subscribe(router->services, (struct cache_listener){NULL, on_state, router});
    loop_on_termination(on_signal, router);
    log_info("routing *.%s on %s; health and metrics are on %s", router->options.domain,
             address_text(&router->options.listen), address_text(&router->options.health_listen));
    loop_run();
    loop_on_termination(NULL, NULL);
    timer_stop(&router->retry);
    timer_stop(&router->shutdown);
    passthrough_free(router->passthrough);
    cache_unsubscribe(router->services, router);
    cluster_free(host);
}

bool router_run(const struct router_options *options, struct err *err)
{
    struct router router = {*options, .fd = -1, .retry = {ask_again, &router}, .shutdown = {stop}};
    const struct monitor_options watched = {"router", is_ready, .arg = &router};
    struct kube_client *client = NULL;
    struct monitor *monitor = NULL;
    struct kubeconfig config;

    if (kubeconfig_load(&config, options->kubeconfig, options->context, err))
        client = kube_client_new("host", &config, MAX_IN_FLIGHT, err);
    if (client && (router.fd = address_listen(&router.options.listen, err)) < 0)
        err_set(err, err->kind, "%s; choose another address with --listen", err->text);
    if (router.fd >= 0)
        monitor = monitor_new(&router.options.health_listen, watched, err);

    bool started = monitor != NULL;
    if (started)
        serve(&router, client);
    file_close(&router.fd);
    monitor_free(monitor);
    kube_client_free(client);
    metrics_reset();
    return started;
}
