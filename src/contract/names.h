/* What a tenant's objects and keys are called on the host. This is a stored format: objects named
 * by one release must be found by every later one (docs/reference/sync.md). */
#pragma once

#include "base/json.h"

#define NAMES_DOMAIN "sublet.dev"

#define LABEL_TENANT NAMES_DOMAIN "/tenant"
#define LABEL_NAMESPACE NAMES_DOMAIN "/namespace"
/* On the Secret that replicas share, which must outlast what is deleted by LABEL_TENANT. */
#define LABEL_KEYS_OF NAMES_DOMAIN "/keys-of"
/* In the tenant, on what sublet made there to show something of the host's. */
#define LABEL_FROM_HOST NAMES_DOMAIN "/from-host"

#define ANNOTATION_FORMAT NAMES_DOMAIN "/format"
#define ANNOTATION_NAMESPACE NAMES_DOMAIN "/namespace"
#define ANNOTATION_NAME NAMES_DOMAIN "/name"
#define ANNOTATION_UID NAMES_DOMAIN "/uid"
/* The key of the original, on a copy whose name is not made from that
 * (sync/to_host/storage/rebind.h). */
#define ANNOTATION_HOLDER NAMES_DOMAIN "/holder"
#define ANNOTATION_ROLE NAMES_DOMAIN "/role"
#define ANNOTATION_STORE NAMES_DOMAIN "/store"
/* The keys that were last copied, so that those of other writers can be told from them. */
#define ANNOTATION_SENT_LABELS NAMES_DOMAIN "/sent-labels"
#define ANNOTATION_SENT_ANNOTATIONS NAMES_DOMAIN "/sent-annotations"

/* At most 63 characters, a letter first and no dots, which suits every kind. */
const char *names_host(const char *tenant, const char *namespace, const char *name);
/* For an object that sublet makes up in some `role`. No name in a tenant's object maps to it. */
const char *names_generated(const char *tenant, const char *namespace, const char *name,
                            const char *role);
/* Whether a word has the shape of those two. */
bool names_looks_like_host(const char *word);

/* Keys under which a tenant's labels, its namespaces' labels and its annotations are carried, so
 * that no selector or controller of the host takes them for its own. */
const char *names_label(const char *key);
const char *names_namespace_label(const char *key);
const char *names_annotation(const char *key);
bool names_is_reserved(const char *key);

/* The tenant's key for a host object, or NULL unless it has this tenant's label and annotations
 * that reproduce its name. The label alone is not enough: host controllers copy labels. */
const char *names_origin(const char *tenant, const json_t *host_object);

/* Whether a tenant's keys in etcd can start with it: a plain path below the root. */
bool names_is_etcd_prefix(const char *text);
