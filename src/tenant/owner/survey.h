/* Finds out what the host shows of a tenant, and whether another process serves it. These calls
 * only read. They run the loop, so they are for steps, and answer in scratch memory. */
#pragma once

#include "tenant/owner/record.h"
#include "tenant/tenant.h"

/* Of the front Service. */
const char *survey_front_key(const struct tenant *tenant);
const char *survey_front_path(const struct tenant *tenant);

bool survey_traces(struct tenant *tenant, struct owner_traces *traces, struct err *err);

/* Differs for a copy of the folder, and stays when its volume is mounted again. "" if it is gone.
 */
const char *survey_place(const char *folder);
/* Where another process is found to serve the tenant, or NULL. `record` may be NULL. */
bool survey_rival(struct tenant *tenant, const json_t *record, const char **where, struct err *err);
