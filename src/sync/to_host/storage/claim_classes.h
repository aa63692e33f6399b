/* A claim that no provisioner serves binds whichever of the host's volumes fits, which may be
 * another's. So it needs a grant: its class, or "", spelled out in isolation.storageClasses. The
 * host's default class needs none. */
#pragma once

#include "sync/to_host/generic.h"

/* Refuses a class that is known to need a grant. */
void claim_classes_check(struct translation *translation);
/* Whether the claim has a grant, or the host's classes say if it needs any. */
bool claim_classes_is_known(const struct translation *translation);
/* As `create` in generic.h. */
void claim_classes_create(struct plan *plan, const struct translation *translation);

/* The CSI driver behind a claim of the host's. STAND_IN_DRIVER if its provisioner is none. */
const char *claim_classes_driver(const struct syncer *syncer, const json_t *copy);
