#include "kube/object.h"

#include <string.h>

const char *key_join(const char *namespace, const char *name)
{
    return namespace && *namespace ? scratch_printf("%s/%s", namespace, name) : name;
}

const char *key_namespace(const char *key)
{
    const char *slash = strchr(key, '/');

    return slash ? scratch_strndup(key, slash - key) : "";
}

const char *key_name(const char *key)
{
    const char *slash = strchr(key, '/');

    return slash ? slash + 1 : key;
}

json_t *obj_new(const struct resource *resource, const char *namespace, const char *name)
{
    return json_pack("{ss ss s{ss* ss*}}", "apiVersion", resource->api_version, "kind",
                     resource->kind, "metadata", "namespace",
                     resource->namespaced ? namespace : NULL, "name", name);
}

const char *obj_name(const json_t *object)
{
    return js_str(object, "metadata.name");
}

const char *obj_namespace(const json_t *object)
{
    return js_str(object, "metadata.namespace");
}

const char *obj_uid(const json_t *object)
{
    return js_str(object, "metadata.uid");
}

const char *obj_key(const json_t *object)
{
    return key_join(obj_namespace(object), obj_name(object));
}

bool obj_deleting(const json_t *object)
{
    return js_get(object, "metadata.deletionTimestamp") != NULL;
}

int64_t obj_created(const json_t *object)
{
    return js_time(object, "metadata.creationTimestamp");
}

const char *obj_label(const json_t *object, const char *key)
{
    return json_string_value(js_entry(object, "metadata.labels", key));
}

const char *obj_annotation(const json_t *object, const char *key)
{
    return json_string_value(js_entry(object, "metadata.annotations", key));
}

void obj_set_label(json_t *object, const char *key, const char *value)
{
    js_set_entry(object, "metadata.labels", key, value ? js_string(value) : NULL);
}

void obj_set_annotation(json_t *object, const char *key, const char *value)
{
    js_set_entry(object, "metadata.annotations", key, value ? js_string(value) : NULL);
}

const char *secret_text(const json_t *secret, const char *key)
{
    return text_unbase64(js_str(js_entry(secret, "data", key), ""), NULL);
}

void secret_set_text(json_t *secret, const char *key, const char *text)
{
    js_set_entry(secret, "data", key, js_string(text_base64(text, strlen(text))));
}

bool obj_has_finalizer(const json_t *object, const char *finalizer)
{
    return js_contains(object, "metadata.finalizers", finalizer);
}

void obj_set_finalizer(json_t *object, const char *finalizer, bool present)
{
    json_t *finalizers = json_array();

    if (present == obj_has_finalizer(object, finalizer))
        return;
    JS_EACH (other, js_get(object, "metadata.finalizers"))
        if (!js_is(other, "", finalizer))
            json_array_append(finalizers, other);
    if (present)
        json_array_append(finalizers, js_string(finalizer));
    js_set(object, "metadata.finalizers", finalizers);
}

json_t *obj_controller(const json_t *object)
{
    JS_EACH (reference, js_get(object, "metadata.ownerReferences"))
        if (js_bool(reference, "controller"))
            return reference;
    return NULL;
}

void obj_set_controller(json_t *object, const json_t *owner)
{
    json_t *reference = obj_reference(owner);

    js_del(reference, "namespace");
    js_set(reference, "controller", json_true());
    js_set(reference, "blockOwnerDeletion", json_true());
    js_append(object, "metadata.ownerReferences", reference);
}

json_t *obj_reference(const json_t *object)
{
    const char *namespace = obj_namespace(object);

    return json_pack("{ss ss ss* ss ss}", "apiVersion", js_str(object, "apiVersion"), "kind",
                     js_str(object, "kind"), "namespace", *namespace ? namespace : NULL, "name",
                     obj_name(object), "uid", obj_uid(object));
}
