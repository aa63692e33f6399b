#include "sync/kinds.h"

#include "sync/to_host/unsynced.h"

static const struct {
    const char *setting;
    void (*start)(struct syncer *syncer);
    const struct resource *resource;
    const struct resource *stand_ins; /* of a kind that holds data */
} kinds[] = {
    {"sync.claims", claims_start, &RES_CLAIMS, &RES_VOLUMES},
    {"sync.volumeSnapshots", snapshots_start, &RES_SNAPSHOTS, &RES_SNAPSHOT_CONTENTS},
    {"sync.ingresses", ingresses_start, &RES_INGRESSES},
    {"sync.networkPolicies", policies_start, &RES_NETWORK_POLICIES},
    {"sync.disruptionBudgets", budgets_start, &RES_DISRUPTION_BUDGETS},
};

void kinds_start(struct syncer *syncer)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (js_bool(syncer->config, kinds[i].setting)) {
            kinds[i].start(syncer);
        } else if (kinds[i].stand_ins) {
            unsynced_keep_copies(syncer, kinds[i].resource);
            unsynced_keep_copies(syncer, kinds[i].stand_ins);
        } else {
            unsynced_remove_copies(syncer, kinds[i].resource);
        }
    }
    custom_start(syncer);
    imports_start(syncer);
}
