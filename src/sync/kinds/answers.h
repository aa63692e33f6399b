/* Secrets that a host controller makes in answer to a tenant's object, as cert-manager does. They
 * are shown in the tenant under the names that it asked for, and never touched on the host. */
#pragma once

#include "sync/kinds/down.h"

/* `patterns`, a list that lasts, are the paths at which the objects of `down` name such Secrets. */
void answers_add(struct down *down, const json_t *patterns);
