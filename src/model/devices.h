/* What several reconcilers know about dynamic resource allocation. */
#pragma once

#include "base/json.h"
#include "contract/device_api.h"

/* On a ResourceClaim while it is allocated. */
#define DEVICES_FINALIZER "resource.kubernetes.io/delete-protection"
/* Before a DeviceClass's name, it makes a resource that a container can request. */
#define DEVICES_RESOURCE_PREFIX "deviceclass.resource.kubernetes.io/"

/* The key of the configuration that grants DeviceClasses. */
#define DEVICES_GRANTED "isolation.deviceClasses"

/* Whether the configuration syncs claims or templates as custom resources, which comes first. */
bool devices_are_custom(const json_t *config);
/* Whether it grants a DeviceClass, and has sublet copy ResourceClaims. */
bool devices_are_synced(const json_t *config);

/* The key of the ResourceClaim for an entry of the pod's `spec.resourceClaims`. NULL if that is yet
 * to be made from its template, and "" if the pod's status says that none is needed. */
const char *devices_claim_key(const json_t *pod, const json_t *entry);
/* A cache index of pods, by those keys. */
void devices_index_claims(const json_t *pod, json_t *keys);
/* Whether the pod will never run again, and so needs no device. */
bool devices_pod_is_done(const json_t *pod);

/* An entry of a claim's `status.reservedFor`. */
json_t *devices_reservation(const json_t *pod);
bool devices_reserves_pod(const json_t *reservation);
/* The ways in which one of a claim's requests can be met. Each names a DeviceClass. */
json_t *devices_alternatives(const json_t *request);
