#include "gateway/metrics_api.h"
#include "kube/client.h"
#include "kube/well_known.h"
#include "net/loop.h"

#define SERVICE_NAME "sublet-metrics"
#define SERVICE_KEY KUBE_SYSTEM "/" SERVICE_NAME
/* As for any kind that the host lacks. */
#define RECHECK_INTERVAL (5 * MINUTE)

struct metrics_api_service {
    struct cluster *host;
    struct cache *api_services, *services;
    struct reconciler *reconciler;
    enum offer on_host;
    bool found_v1, asks_for_v1; /* v1beta1 is asked for first */
    unsigned failures;
    struct kube_call *call;
    struct timer recheck;
};

/* An APIService needs a Service. Only this type needs no endpoints, and is dialled by name. */
static json_t *wanted_service(void)
{
    json_t *service = obj_new(&RES_SERVICES, KUBE_SYSTEM, SERVICE_NAME);

    js_set(service, "spec",
           json_pack("{ss ss}", "type", "ExternalName", "externalName", METRICS_API_HOST));
    return service;
}

static const char *api_service_name(const char *version)
{
    return scratch_printf("%s." METRICS_API_GROUP, version);
}

/* The connection never leaves the egress socket. With a caBundle, applying the usual manifest of a
 * metrics server over this one would be refused. */
static json_t *wanted_api_service(const char *version)
{
    json_t *api_service = obj_new(&RES_API_SERVICES, NULL, api_service_name(version));

    js_set(api_service, "spec",
           json_pack("{ss ss si si sb s{ss ss si}}", "group", METRICS_API_GROUP, "version", version,
                     "groupPriorityMinimum", 100, "versionPriority", 100, "insecureSkipTLSVerify",
                     true, "service", "namespace", KUBE_SYSTEM, "name", SERVICE_NAME, "port", 443));
    return api_service;
}

static bool is_ours(const json_t *api_service)
{
    return js_is(api_service, "spec.service.namespace", KUBE_SYSTEM) &&
           js_is(api_service, "spec.service.name", SERVICE_NAME);
}

static void keep(struct plan *plan, struct cache *cache, const json_t *current,
                 const json_t *wanted, const char *owned)
{
    if (current)
        plan_update(plan, cache, current, wanted, .owned = owned);
    else
        plan_create(plan, cache, wanted, .owned = owned);
}

/* One server answers for the whole group, so it is the tenant's if any version is. */
static bool yields(const struct metrics_api_service *offer)
{
    const char *versions = METRICS_API_VERSIONS;

    for (const char *version; (version = text_next(&versions, ' '));) {
        const json_t *api_service = cache_get(offer->api_services, api_service_name(version));

        if (api_service && !is_ours(api_service))
            return true;
    }
    return false;
}

static void plan_offer(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct metrics_api_service *offer = context;
    const json_t *service = cache_get(offer->services, SERVICE_KEY);
    const char *versions = METRICS_API_VERSIONS;
    bool serves = offer->on_host == OFFER_YES && !yields(offer);

    if (offer->on_host == OFFER_UNKNOWN)
        return;
    if (serves)
        keep(plan, offer->services, service, wanted_service(), "spec.type spec.externalName");
    for (const char *version; (version = text_next(&versions, ' '));) {
        const json_t *api_service = cache_get(offer->api_services, api_service_name(version));

        if (serves)
            keep(plan, offer->api_services, api_service, wanted_api_service(version), "spec");
        else if (is_ours(api_service) && !obj_deleting(api_service))
            plan_delete(plan, offer->api_services, api_service, .if_unchanged = true);
    }
    if (!serves && js_is(service, "spec.externalName", METRICS_API_HOST) && !obj_deleting(service))
        plan_delete(plan, offer->services, service);
}

static void on_change(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event)
{
    if (text_ends(event->key, "." METRICS_API_GROUP) || text_eq(event->key, SERVICE_KEY))
        reconciler_enqueue(reconciler, METRICS_API_GROUP);
}

static void ask_host(void *arg);

static void on_discovery(void *arg, const struct kube_reply *reply)
{
    struct metrics_api_service *offer = arg;

    offer->call = NULL;
    if (kube_ok(reply))
        offer->found_v1 = offer->asks_for_v1;
    offer->asks_for_v1 = reply->status == 404 && !offer->asks_for_v1;
    if (offer->asks_for_v1) {
        ask_host(offer);
        return;
    }
    if (kube_ok(reply)) {
        offer->on_host = OFFER_YES;
    } else if (reply->status == 404 || reply->status == 403) {
        offer->on_host = OFFER_NO;
        timer_start(&offer->recheck, RECHECK_INTERVAL);
    } else {
        timer_start(&offer->recheck, clock_backoff(offer->failures++, SECOND, RECHECK_INTERVAL));
    }
    reconciler_enqueue(offer->reconciler, METRICS_API_GROUP);
}

static void ask_host(void *arg)
{
    struct metrics_api_service *offer = arg;

    if (!offer->call)
        offer->call = kube_send(offer->host->client,
                                &(struct kube_request){.path = offer->asks_for_v1
                                                                   ? METRICS_API_PATH "v1"
                                                                   : METRICS_API_PATH "v1beta1",
                                                       .on_done = on_discovery,
                                                       .arg = offer});
}

const char *metrics_api_service_host_version(const struct metrics_api_service *offer)
{
    return offer->found_v1 ? "v1" : "v1beta1";
}

void metrics_api_service_recheck(struct metrics_api_service *offer)
{
    if (offer->on_host == OFFER_YES)
        ask_host(offer);
}

static void stop(void *arg)
{
    struct metrics_api_service *offer = arg;

    if (offer->call)
        kube_cancel(offer->call);
    timer_stop(&offer->recheck);
}

struct metrics_api_service *metrics_api_service_start(const struct syncer *syncer)
{
    struct metrics_api_service *offer = executor_alloc(syncer->executor, sizeof *offer);

    *offer = (struct metrics_api_service){
        .host = syncer->host,
        .api_services = cluster_cache(syncer->tenant, &RES_API_SERVICES),
        .services = cluster_cache(syncer->tenant, &RES_SERVICES),
        .reconciler = reconciler_new(syncer->executor, "sublet/metrics-api", plan_offer, offer),
        .recheck = {ask_host, offer},
    };
    executor_on_free(syncer->executor, stop, offer);
    reconciler_watch(offer->reconciler, offer->api_services, on_change);
    reconciler_watch(offer->reconciler, offer->services, on_change);
    if (js_bool(syncer->config, "metrics.enabled"))
        ask_host(offer);
    else
        offer->on_host = OFFER_NO;
    return offer;
}
