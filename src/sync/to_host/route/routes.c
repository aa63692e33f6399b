#include "sync/to_host/route/routes.h"

#include "contract/gateway_api.h"
#include "contract/synced_kinds.h"
#include "sync/from_host/definitions.h"
#include "sync/from_host/gateways.h"
#include "sync/kinds.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/route/status.h"
#include "sync/to_host/route/translate.h"
#include "sync/to_host/unsynced.h"

#define ALPHA GATEWAY_GROUP "/v1alpha2"

/* The older version is used only while one side lacks the usual one. */
static const struct route_kind {
    const struct resource *usual;
    const char *versions; /* for the tenant's definition, if the host's cannot be read */
    struct resource older;
    const char *older_hook;
} kinds[] = {
    {&RES_HTTP_ROUTES, "v1 v1beta1"},
    {&RES_GRPC_ROUTES, "v1 v1alpha2", {ALPHA, "GRPCRoute", "grpcroutes", true}, "grpcroutes-alpha"},
    {&RES_TLS_ROUTES,
     "v1 v1alpha3 v1alpha2",
     {ALPHA, "TLSRoute", "tlsroutes", true},
     "tlsroutes-alpha"},
};

/* The administrator's rule for a kind comes first. */
static bool is_custom(const struct syncer *syncer, const struct resource *resource)
{
    return route_has_rule(syncer->config, "toHost", GATEWAY_GROUP, resource->kind) ||
           route_has_rule(syncer->config, "fromHost", GATEWAY_GROUP, resource->kind);
}

static bool is_synced(const struct syncer *syncer, const struct route_kind *kind)
{
    return js_len(syncer->config, "isolation.gateways") && !is_custom(syncer, kind->usual) &&
           js_bool(syncer->config, synced_kind_named(kind->usual->kind)->config_key);
}

static bool serves(struct cluster *side, const struct resource *resource)
{
    return resource->kind && cache_state(cluster_cache(side, resource)) != CACHE_UNAVAILABLE;
}

/* Whether it is for the kind's other version to copy this route, or to say that it cannot. */
static bool defers(const struct translation *translation)
{
    const struct syncer *syncer = translation->syncer;
    const struct resource *resource = translation->kind->resource;
    const struct route_kind *kind = kinds;

    while (resource != kind->usual && resource != &kind->older)
        kind++;

    bool needs_older = serves(syncer->host, &kind->older) && serves(syncer->tenant, &kind->older) &&
                       !serves(syncer->host, kind->usual);
    return resource == kind->usual ? needs_older
                                   : serves(syncer->tenant, kind->usual) && !needs_older;
}

static void translate(struct translation *translation)
{
    if (!defers(translation))
        route_translate(translation);
    else if (serves(translation->syncer->host, translation->kind->resource))
        translation->waits = true;
    else
        translation->stays = true;
}

static void reflect(struct plan *plan, const struct to_host *to_host UNUSED,
                    const struct translation *translation)
{
    if (!defers(translation))
        route_plan_status(plan, translation);
}

static void on_grant(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    /* A Gateway's status changes with each route. */
    if (cache_event_changed(event, "spec"))
        reconciler_enqueue_all(reconciler,
                               cache_keys(((struct to_host *)context)->pair.tenant, NULL));
}

static void ignore(struct reconciler *reconciler UNUSED, void *context UNUSED,
                   struct cache_event *event UNUSED)
{
}

static struct to_host *start_version(struct syncer *syncer, const struct resource *resource,
                                     const char *hook)
{
    struct to_host *to_host =
        to_host_start(syncer, (struct to_host_kind){resource, translate, reflect,
                                                    .reflects_always = true, .hook = hook});

    reconciler_watch_optional(to_host->reconciler, cluster_cache(syncer->tenant, &RES_GATEWAYS),
                              on_grant);
    reconciler_watch_optional(to_host->reconciler,
                              cluster_cache(syncer->tenant, &RES_REFERENCE_GRANTS), on_grant);
    return to_host;
}

/* So that it plans only once it is known whether the other version is served. */
static void await_version(const struct to_host *to_host, const struct to_host *other)
{
    reconciler_watch_optional(to_host->reconciler, other->pair.tenant, ignore);
    reconciler_watch_optional(to_host->reconciler, other->pair.host, ignore);
}

static void start_kind(struct syncer *syncer, const struct route_kind *kind)
{
    struct to_host *usual = start_version(syncer, kind->usual, kind->usual->plural);
    struct to_host *older =
        kind->older.kind ? start_version(syncer, &kind->older, kind->older_hook) : NULL;

    if (older) {
        await_version(usual, older);
        await_version(older, usual);
    }
    definition_start(syncer, (struct definition){kind->usual, usual->pair.host, .copied = true,
                                                 .has_status = true, .versions = kind->versions,
                                                 .older = older ? older->pair.host : NULL});
}

static void remove_kind(struct syncer *syncer, const struct route_kind *kind)
{
    unsynced_remove_any_copies(syncer, kind->usual);
    if (kind->older.kind)
        unsynced_remove_any_copies(syncer, &kind->older);
}

/* A host that has any part of Gateway API has HTTPRoutes. */
static void define(struct syncer *syncer, const struct resource *resource, bool has_status)
{
    if (!is_custom(syncer, resource))
        definition_start(syncer, (struct definition){resource,
                                                     cluster_cache(syncer->host, &RES_HTTP_ROUTES),
                                                     .copied = true, has_status, "v1 v1beta1"});
}

void routes_start(struct syncer *syncer)
{
    for (const struct route_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        if (is_synced(syncer, kind))
            start_kind(syncer, kind);
        else if (!is_custom(syncer, kind->usual))
            remove_kind(syncer, kind);
    }
    if (!js_len(syncer->config, "isolation.gateways"))
        return;
    if (!is_custom(syncer, &RES_GATEWAYS))
        gateways_start(syncer);
    define(syncer, &RES_GATEWAYS, true);
    define(syncer, &RES_REFERENCE_GRANTS, false);
}

struct cache **routes_on_host(const struct syncer *syncer)
{
    struct cache **caches = scratch_alloc(sizeof(void * [2 * COUNT(kinds) + 1])), **next = caches;

    for (const struct route_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        if (is_synced(syncer, kind))
            *next++ = cluster_cache(syncer->host, kind->usual);
        if (is_synced(syncer, kind) && kind->older.kind)
            *next++ = cluster_cache(syncer->host, &kind->older);
    }
    return caches;
}
