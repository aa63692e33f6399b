/* Service-link variables. They come from a ConfigMap that is every container's first `envFrom`, so
 * that the pod's own variables win over them, and they over the host's KUBERNETES_*. A namespace
 * has up to two: one for pods that want links, and one with only the API's address. */
#pragma once

#include "sync/syncer.h"

void links_start(struct syncer *syncer);

/* Of the pod's ConfigMap on the host. */
const char *links_name(const struct syncer *syncer, const json_t *pod);
/* For each container of `copy`, the pod's copy. */
void links_inject(const struct syncer *syncer, json_t *copy, const json_t *pod);
/* Whether a container of the copy has been through that, and so came from the tenant. */
bool links_are_injected(const struct syncer *syncer, const json_t *container, const json_t *pod);
void links_await(struct plan *plan, const struct syncer *syncer, const json_t *pod);
