/* What the two halves of the binder share. bind_claim.c binds; bind_volume.c keeps each volume's
 * phase, and undoes what came to nothing. */
#pragma once

#include "controllers/registry.h"
#include "model/binding.h"

#define BINDER_NAME "persistentvolume-controller"

struct binder {
    struct cache *claims, *volumes, *classes;
    struct cache_index *claims_by_volume, *volumes_by_claim;
};

void binder_start_volumes(struct binder *self, struct executor *executor);
