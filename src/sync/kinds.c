#include "sync/kinds.h"

#include "contract/synced_kinds.h"
#include "sync/to_host/devices/claims.h"
#include "sync/to_host/devices/users.h"
#include "sync/to_host/unsynced.h"

static const struct {
    const struct resource *resource;
    void (*start)(struct syncer *syncer);
    const struct resource *stand_ins; /* what the tenant sees of the data, if anything */
} kinds[] = {
    {&RES_CLAIMS, claims_start, &RES_VOLUMES},
    {&RES_SNAPSHOTS, snapshots_start, &RES_SNAPSHOT_CONTENTS},
    {&RES_INGRESSES, ingresses_start},
    {&RES_NETWORK_POLICIES, policies_start},
    {&RES_DISRUPTION_BUDGETS, budgets_start},
};

void kinds_start(struct syncer *syncer)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        const struct synced_kind *kind = synced_kind_named(kinds[i].resource->kind);

        if (js_bool(syncer->config, kind->config_key)) {
            kinds[i].start(syncer);
        } else if (kind->holds_data) {
            unsynced_keep_copies(syncer, kinds[i].resource);
            if (kinds[i].stand_ins)
                unsynced_keep_copies(syncer, kinds[i].stand_ins);
        } else {
            unsynced_remove_copies(syncer, kinds[i].resource);
        }
    }
    routes_start(syncer);
    device_claims_start(syncer);
    device_users_start(syncer);
    custom_start(syncer);
    imports_start(syncer);
}
