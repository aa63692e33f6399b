/* The metadata that every object has. Readers take NULL.
 * A key is "NAMESPACE/NAME", or "NAME" for a cluster-wide object. */
#pragma once

#include "base/json.h"
#include "kube/resource.h"

NEVER_NULL const char *key_join(const char *namespace, const char *name);
NEVER_NULL const char *key_namespace(const char *key);
NEVER_NULL const char *key_name(const char *key);

json_t *obj_new(const struct resource *resource, const char *namespace, const char *name);

NEVER_NULL const char *obj_name(const json_t *object);
NEVER_NULL const char *obj_namespace(const json_t *object);
NEVER_NULL const char *obj_uid(const json_t *object);
NEVER_NULL const char *obj_key(const json_t *object);
bool obj_deleting(const json_t *object);
int64_t obj_created(const json_t *object);

/* NULL if absent. Setting NULL removes. */
const char *obj_label(const json_t *object, const char *key);
const char *obj_annotation(const json_t *object, const char *key);
void obj_set_label(json_t *object, const char *key, const char *value);
void obj_set_annotation(json_t *object, const char *key, const char *value);

/* A Secret's value, decoded, or "" if it is absent. NULL if it is not base64. */
const char *secret_text(const json_t *secret, const char *key);
void secret_set_text(json_t *secret, const char *key, const char *text);

bool obj_has_finalizer(const json_t *object, const char *finalizer);
void obj_set_finalizer(json_t *object, const char *finalizer, bool present);

/* The owner reference that has `controller: true`, or NULL. */
json_t *obj_controller(const json_t *object);
/* Adds such a reference to `owner`. */
void obj_set_controller(json_t *object, const json_t *owner);
/* An ObjectReference, without a resourceVersion. */
json_t *obj_reference(const json_t *object);
