#pragma once

#include "reconcile/plan.h"

/* Plans to add or remove one of `object`'s finalizers, if that is a change. */
void finalizer_plan(struct plan *plan, struct cache *cache, const json_t *object,
                    const char *finalizer, bool present);
