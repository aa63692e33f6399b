/* Shows in the tenant the host's PriorityClasses that `pods.priorityClasses` grants. */
#pragma once

#include "sync/syncer.h"

void priority_classes_start(struct syncer *syncer);
