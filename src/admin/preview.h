/* Tells on stderr how a tenant's settings are about to change. */
#pragma once

#include "admin/tenant_lookup.h"

/* Takes the complete settings that it would get. It says nothing of a new tenant. */
void preview_changes(const struct tenant_lookup *found, const json_t *settings);
