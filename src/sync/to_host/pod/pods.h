/* The life of a pod and its copy: creation, binding, status, and deletion from either side. */
#pragma once

#include "sync/syncer.h"

void pod_sync_start(struct syncer *syncer);
