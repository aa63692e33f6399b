/* A *spare* is a VirtualCluster that the manager makes in its own namespace, so that a new one can
 * take its tenant (handover.h). */
#pragma once

#include "contract/names.h"
#include "manager/caches.h"

/* On a spare: its template. */
#define LABEL_POOL NAMES_DOMAIN "/pool"
/* On the namespace of a tenant that was taken: the key of the spare, whose name the tenant keeps.
 */
#define ANNOTATION_POOLED_AS NAMES_DOMAIN "/pooled-as"

bool spare_is_one(const struct policy *policy, const json_t *cluster);
/* One to create. */
json_t *spare_new(const struct policy *policy, const char *template);
/* Whether it is as `model`, a result of that, would be made, and is not being deleted. */
bool spare_is_like(const json_t *spare, const json_t *model);
json_t *spare_of_pool(const struct caches *caches, const char *template);
/* Takes out of complete settings what must wait for the tenant's taker. The pod stays the same. */
void spare_hold_back(json_t *settings);
/* That of the tenant which a VirtualCluster has, or will have, in `namespace`. */
const char *spare_tenant_name(const struct caches *caches, const json_t *cluster,
                              const char *namespace);
