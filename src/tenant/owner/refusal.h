/* Why a process may not serve a tenant, and the commands that go on from there. All return false.
 */
#pragma once

#include "tenant/owner/record.h"
#include "tenant/tenant.h"

/* `record` may be NULL. `where` is from `survey_rival`. */
bool refuse_second(const struct tenant *tenant, const json_t *record, const char *where,
                   struct err *err);
bool refuse_displaced(const struct tenant *tenant, const json_t *record, struct err *err);
bool refuse_state(const struct tenant *tenant, enum owner_verdict verdict,
                  const struct owner_traces *traces, struct err *err);
