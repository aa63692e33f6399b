/* Shows the tenant the ResourceQuotas of its host namespace, with what is in use. */
#pragma once

#include "sync/syncer.h"

void quota_view_start(struct syncer *syncer);
