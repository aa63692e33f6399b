/* Installs CustomResourceDefinitions. */
#pragma once

#include "reconcile/plan.h"

/* PLURAL.GROUP, in scratch memory. */
const char *crd_name(const struct resource *resource);

/* Creates `wanted`, or brings `current` up to it: the members of its `spec`, and its labels and
 * annotations if it has any. The caller first decides whether `current` is its own to change.
 * `current` may be NULL, or only the metadata. */
#define crd_install(plan, cache, current, wanted, ...)                                             \
    crd_install_with(plan, cache, current, wanted, (struct action_options){__VA_ARGS__})
void crd_install_with(struct plan *plan, struct cache *cache, const json_t *current,
                      const json_t *wanted, struct action_options options);
