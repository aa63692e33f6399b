/* tenancy.x-k8s.io/v1alpha1, the API of Cluster API Provider Nested, with sublet's additions. */
#pragma once

#include "kube/object.h"

#define API_GROUP "tenancy.x-k8s.io"
#define API_VERSION API_GROUP "/v1alpha1"
/* The API's own, so that objects from before a change of operator can still be deleted. */
#define API_FINALIZER "virtualcluster.finalizer.native"
/* The fields of a spec that are not settings. */
#define API_OWN_FIELDS                                                                             \
    "clusterVersionName clusterDomain opaqueMetaPrefixes transparentMetaPrefixes pkiExpireDays "   \
    "serviceCidr template"

extern const struct resource RES_VIRTUAL_CLUSTERS, RES_CLUSTER_VERSIONS;

/* The two CustomResourceDefinitions, as a list. */
json_t *api_definitions(void);

/* Takes out of a VirtualCluster what old servers hold or hand out but refuse: nulls, zero times and
 * conditions without a type or a status. Returns it; NULL is fine. */
json_t *api_tidy(json_t *cluster);

/* The name of a new tenant's namespace. */
const char *api_namespace(const json_t *cluster);
