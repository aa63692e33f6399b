/* Upgrades one tenant, or many in batches. Both tell of their progress and results. */
#pragma once

#include "cli/change.h"

struct upgrade {
    struct session *session;
    struct settings_choice choice;
    bool force, is_dry_run;
};

bool upgrade_one(const struct upgrade *upgrade, const char *name, struct err *err);
/* `tenants` are items of admin/listing.h. No batch follows one in which a tenant has failed. */
bool upgrade_many(const struct upgrade *upgrade, const json_t *tenants, size_t batch_size,
                  struct err *err);
