/* Refuses at `kubectl apply` the pods, and the templates of pods, that the syncer would hold back.
 */
#pragma once

#include "sync/syncer.h"

void pod_admission_start(struct syncer *syncer);
