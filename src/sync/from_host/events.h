/* Shows the host's Events about copies on their originals. */
#pragma once

#include "sync/syncer.h"

void events_start(struct syncer *syncer);
