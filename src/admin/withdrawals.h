/* What this release's defaults would take from a tenant that an older one has served, judged by its
 * objects on the host. */
#pragma once

#include "admin/host_survey.h"

struct tenant_change {
    const char *name, *namespace;
    const json_t *before, *after; /* complete settings */
};

bool withdrawals_moves_image(const struct tenant_change *change);
/* A check. It returns the JSON {losses, keep}: a sentence for each loss, which names the setting
 * that prevents it, and those settings together. While the image stays, only the quota can be new.
 */
void *withdrawals_find(struct host_survey *survey, const void *tenant_change);
