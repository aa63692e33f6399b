/* What a tenant that runs as a pod is made of on the host. The verbs and the manager apply these
 * objects, and the chart renders the same. A namespace holds one tenant, so their names are fixed.
 */
#pragma once

#include "contract/own_objects.h"
#include "kube/object.h"
#include "spec/settings.h"

/* On the StatefulSet: a duration, which counts from its creation. */
#define ANNOTATION_TTL NAMES_DOMAIN "/ttl"
/* On the claim, which outlives the settings if it is retained. */
#define ANNOTATION_KUBE_VERSION NAMES_DOMAIN "/kube-version"
/* On a namespace that `create` made: the tenant's name. */
#define ANNOTATION_MADE_FOR NAMES_DOMAIN "/made-for"
/* On the objects of a tenant that the manager keeps: NAMESPACE/NAME. */
#define ANNOTATION_VIRTUAL_CLUSTER NAMES_DOMAIN "/virtual-cluster"

/* Finds the ConfigMap, StatefulSet and so on of every tenant, and none of their workloads. */
#define OBJECTS_SELECTOR "app.kubernetes.io/name=sublet," LABEL_TENANT

/* The kinds that `objects_make` gives. The host may lack that of the TLSRoute. Ends with NULL. */
extern const struct resource *const objects_kinds[];
bool objects_has_kind(const struct resource *resource);
/* Of each cluster-wide kind among them, a tenant has at most one object, which is named after its
 * namespace. These are their kinds and names. */
json_t *objects_cluster_wide(const char *namespace);

/* From complete settings, in the order in which to apply them, with the ConfigMap that holds the
 * settings first. Those for a Secret that is published elsewhere are in that namespace. */
json_t *objects_make(const char *name, const char *namespace, const json_t *settings);
const struct resource *objects_resource(const json_t *object);
/* Whether it stays when the tenant is deleted. */
bool objects_is_retained(const json_t *object);
/* Whether the namespace, which may be NULL, was made for the tenant of that name. */
bool objects_is_made_for(const json_t *namespace, const char *name);
/* Those of `before` that `after` lacks, but for the claim: its state may not have moved. */
json_t *objects_dropped(const json_t *before, const json_t *after);

/* The complete settings that the ConfigMap OWN_NAME holds, or NULL. */
json_t *objects_settings(const json_t *config_map);
/* Likewise, without the defaults that have come since they were stored. */
json_t *objects_stored_settings(const json_t *config_map);
/* As POD_STATUS_SETTINGS has it. */
const char *objects_settings_digest(const json_t *config_map);
/* When the tenant's time is up, or 0. */
int64_t objects_expiry(const json_t *stateful_set);

/* objects_pod.c. The StatefulSet's template. */
json_t *objects_pod(const char *name, const json_t *settings);
/* What that pod requests while the tenant sleeps. */
json_t *objects_requests_asleep(const json_t *settings);
/* The keys of the ConfigMap OWN_NAME that become serve's flags and configuration file. */
json_t *objects_serve_inputs(const json_t *settings);
/* A pod that only mounts the claim, so that snapshots can pass while the tenant does not run. */
json_t *objects_holder(const char *namespace, const json_t *settings);
/* The pod that `serve` starts for its DNS. It adds a number to the name. */
json_t *objects_dns_pod(const char *name, const char *namespace, const json_t *settings,
                        const char *token_digest);
