#include "sync/kinds/kinds.h"

static const struct {
    const char *setting;
    void (*start)(struct syncer *syncer);
} kinds[] = {
    {"sync.claims", claims_start},
    {"sync.volumeSnapshots", snapshots_start},
    {"sync.ingresses", ingresses_start},
    {"sync.networkPolicies", policies_start},
    {"sync.disruptionBudgets", budgets_start},
};

void kinds_start(struct syncer *syncer)
{
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (js_bool(syncer->config, kinds[i].setting))
            kinds[i].start(syncer);
    custom_start(syncer);
    imports_start(syncer);
}
