#include "node/container/environment.h"

#include "base/buf.h"
#include "kube/object.h"
#include "model/downward.h"
#include "model/pod.h"
#include "node/container/env_file.h"

#include <string.h>

struct origin {
    const char *kind, *noun, *whole_reference, *key_reference;
    const json_t *objects;
    bool encoded;
};

const char *environment_expand(const char *text, const json_t *variables)
{
    AUTO_BUF struct buf out = {0};

    for (const char *last_bracket = strrchr(text, ')'); *text;) {
        if (text_starts(text, "$(") && last_bracket && last_bracket > text) {
            const char *end = strchr(text, ')');
            const json_t *value = json_object_getn(variables, text + 2, end - text - 2);

            if (value)
                buf_add_str(&out, js_str(value, ""));
            else
                buf_add(&out, text, end + 1 - text);
            text = end + 1;
        } else {
            buf_add_char(&out, *text);
            text += text_starts(text, "$$") ? 2 : 1;
        }
    }
    return buf_scratch(&out);
}

static bool set_from(json_t *variables, const char *name, const struct origin *origin,
                     const json_t *stored, struct err *err)
{
    size_t len = json_string_length(stored);
    const char *text = js_str(stored, "");

    if (origin->encoded)
        text = text_unbase64(text, &len);

    json_t *value = text && strlen(text) == len ? json_string(text) : NULL;
    if (!value)
        return err_set(err, ERR_INVALID,
                       "the value of %s in its %s is not text; mount it as a file instead", name,
                       origin->kind);
    json_object_set(variables, name, value);
    return true;
}

/* `*object` is NULL for an optional one that does not exist. */
static bool find(const struct origin *origin, const json_t *reference, const json_t **object,
                 struct err *err)
{
    *object = json_object_get(origin->objects, js_str(reference, "name"));
    return *object || js_bool(reference, "optional") ||
           err_set(err, ERR_NOT_FOUND, "%s \"%s\" not found", origin->noun,
                   js_str(reference, "name"));
}

static bool add_all(json_t *variables, const struct origin *origin, const json_t *source,
                    struct err *err)
{
    const json_t *reference = js_get(source, origin->whole_reference), *object = NULL;

    if (reference && !find(origin, reference, &object, err))
        return false;
    JS_EACH_KEY (key, value, js_get(object, "data"))
        if (!set_from(variables, scratch_printf("%s%s", js_str(source, "prefix"), key), origin,
                      value, err))
            return false;
    return true;
}

static bool add_key(json_t *variables, const struct origin *origin, const json_t *entry,
                    struct err *err)
{
    const json_t *reference = js_get(entry, origin->key_reference), *object;

    if (!find(origin, reference, &object, err))
        return false;

    const json_t *value = js_entry(object, "data", js_str(reference, "key"));
    if (value)
        return set_from(variables, js_str(entry, "name"), origin, value, err);
    return js_bool(reference, "optional") ||
           err_set(err, ERR_NOT_FOUND, "couldn't find key %s in %s %s", js_str(reference, "key"),
                   origin->kind, obj_key(object));
}

static const char *own_value(const struct pod_facts *facts, const json_t *container,
                             const json_t *entry, const json_t *variables)
{
    const json_t *resource = js_get(entry, "valueFrom.resourceFieldRef");

    if (!js_len(entry, "valueFrom"))
        return environment_expand(js_str(entry, "value"), variables);
    if (!resource)
        return downward_field(facts->pod, js_str(entry, "valueFrom.fieldRef.fieldPath"));
    if (*js_str(resource, "containerName"))
        container = js_find(pod_containers(facts->pod), "name", js_str(resource, "containerName"));
    return container ? downward_resource(facts->pod, container, resource, facts->allocatable)
                     : NULL;
}

static bool add_entry(json_t *variables, const struct pod_facts *facts,
                      const struct origin origins[2], const json_t *container, const json_t *entry,
                      struct err *err)
{
    const json_t *file = js_get(entry, "valueFrom.fileKeyRef");
    json_t *in_file = file ? json_object_get(facts->file_values, env_file_key(file)) : NULL;

    if (in_file)
        json_object_set(variables, js_str(entry, "name"), in_file);
    if (in_file || js_bool(file, "optional"))
        return true;
    for (size_t i = 0; i < 2; i++)
        if (js_get(entry, origins[i].key_reference))
            return add_key(variables, &origins[i], entry, err);

    const char *value = own_value(facts, container, entry, variables);
    if (!value)
        return err_set(err, ERR_INVALID, "this node has no value for %s: %s", js_str(entry, "name"),
                       js_dump(js_get(entry, "valueFrom")));
    json_object_set(variables, js_str(entry, "name"), js_string(value));
    return true;
}

json_t *environment_of(const struct pod_facts *facts, const json_t *container, struct err *err)
{
    const struct origin origins[] = {
        {"ConfigMap", "configmap", "configMapRef", "valueFrom.configMapKeyRef", facts->config_maps},
        {"Secret", "secret", "secretRef", "valueFrom.secretKeyRef", facts->secrets, true},
    };
    json_t *variables = json_object();

    json_object_update(variables, (json_t *)facts->service_variables);
    JS_EACH (source, js_get(container, "envFrom"))
        for (size_t i = 0; i < COUNT(origins); i++)
            if (!add_all(variables, &origins[i], source, err))
                return NULL;
    JS_EACH (entry, js_get(container, "env"))
        if (!add_entry(variables, facts, origins, container, entry, err))
            return NULL;
    return variables;
}
