#include "contract/synced_kinds.h"

#include "base/arena.h"
#include "base/text.h"
#include "contract/device_api.h"
#include "contract/gateway_api.h"

const struct synced_kind synced_kinds[] = {
    {&RES_PODS, 15000, 250},
    {&RES_SERVICES, 5000, 250},
    {&RES_ENDPOINT_SLICES, 2000, 2000},
    {&RES_INGRESSES, 1000, 500, "sync.ingresses"},
    {&RES_HTTP_ROUTES, 2000, 1000, "sync.httpRoutes"},
    {&RES_GRPC_ROUTES, 2000, 1000, "sync.grpcRoutes"},
    {&RES_TLS_ROUTES, 2000, 1000, "sync.tlsRoutes"},
    {&RES_SECRETS, 25000, 2000},
    {&RES_CONFIG_MAPS, 10000, 2000},
    {&RES_NETWORK_POLICIES, 1000, 1000, "sync.networkPolicies"},
    {&RES_DISRUPTION_BUDGETS, 1000, 500, "sync.disruptionBudgets"},
    {&RES_RESOURCE_CLAIMS, 2000, 1000, "sync.resourceClaims"},
    {&RES_SNAPSHOTS, 2000, 1000, "sync.volumeSnapshots", .holds_data = true},
    {&RES_CLAIMS, 2000, 100, "sync.claims", .holds_data = true},
    {0},
};

const struct synced_kind *synced_kind_named(const char *kind)
{
    const struct synced_kind *row = synced_kinds;

    while (row->resource && !text_eq(row->resource->kind, kind))
        row++;
    return row;
}

const struct resource *const *synced_kinds_resources(void)
{
    const struct resource **all = scratch_alloc(sizeof(void * [COUNT(synced_kinds)]));

    for (size_t i = 0; i < COUNT(synced_kinds); i++)
        all[i] = synced_kinds[i].resource;
    return all;
}
