#include "config/manifests.h"

#include "base/digest.h"
#include "base/yaml.h"
#include "config/checks.h"
#include "kube/object.h"

#include <string.h>

/* Their writers would take them back. */
#define SAVED_ANNOTATIONS                                                                          \
    "kubectl.kubernetes.io/last-applied-configuration deployment.kubernetes.io/revision"

enum {
    MAX_NAME = 63,
    MAX_OBJECTS = 500
};

static bool is_path_segment(const char *text)
{
    return *text && !strpbrk(text, "/%") && !text_among(text, ". ..");
}

static const char *find_fault(const json_t *object)
{
    const char *api_version = js_str(object, "apiVersion"), *group = key_namespace(api_version);
    const json_t *namespace = js_get(object, "metadata.namespace");

    if (!json_is_object(object))
        return "this is no object; give the file's content, with --- between two objects";
    if (!*api_version || !*js_str(object, "kind"))
        return "the object needs apiVersion and kind";
    if (check_dns_name(js_string(key_name(api_version))) ||
        (strchr(api_version, '/') && check_dns_name(js_string(group))))
        return "apiVersion must be such as v1 or apps/v1";
    if (js_is(object, "kind", "Kustomization") && text_eq(group, "kustomize.config.k8s.io"))
        return "this is a kustomization; give the output of kubectl kustomize";
    if (!is_path_segment(obj_name(object)))
        return "the object needs a metadata.name, as text without / or %";
    if (namespace && !json_equal(namespace, js_string("")) && check_dns_name(namespace))
        return "metadata.namespace must be a namespace's name";
    JS_EACH (map, js_select_all(object, "metadata.labels metadata.annotations stringData")) {
        if (!json_is_object(map))
            return "labels, annotations and stringData must be mappings";
        JS_EACH_KEY (key, value, map)
            if (!json_is_string(value) && !json_is_null(value))
                return "the values of labels, annotations and stringData must be text; quote them";
    }
    return NULL;
}

/* In the form that the server stores, so that the two compare equal. */
static json_t *tidy(json_t *object)
{
    const char *annotations = SAVED_ANNOTATIONS;

    js_drop_nulls(object);
    js_del(object, "status");
    js_set(object, "metadata",
           js_pick(js_get(object, "metadata"), "name namespace labels annotations"));
    for (const char *key; (key = text_next(&annotations, ' '));)
        json_object_del(js_get(object, "metadata.annotations"), key);
    if (js_is(object, "kind", "ClusterRole") && js_get(object, "aggregationRule"))
        js_del(object, "rules");
    if (js_is(object, "kind", "Secret") && js_is(object, "apiVersion", "v1")) {
        JS_EACH_KEY (key, value, js_get(object, "stringData"))
            js_set_entry(object, "data", key,
                         js_string(text_base64(js_str(value, ""), json_string_length(value))));
        js_del(object, "stringData");
    }
    return object;
}

static bool collect(const struct yaml_tree *tree, const json_t *list, json_t *objects,
                    struct err *err)
{
    JS_EACH (item, list) {
        const json_t *items = js_get(item, "items");

        if (text_ends(js_str(item, "kind"), "List") && json_is_array(items)) {
            if (!collect(tree, items, objects, err))
                return false;
        } else if (find_fault(item)) {
            return err_set(err, ERR_INVALID, "line %d: %s",
                           yaml_item_line(tree, list, item_index, 1), find_fault(item));
        } else {
            json_array_append(objects, tidy(item));
        }
    }
    return true;
}

json_t *manifests_parse(const char *text, size_t len, struct err *err)
{
    struct yaml_tree tree;
    json_t *objects = json_array();

    if (!yaml_parse_all(&tree, text, len, err) || !collect(&tree, tree.root, objects, err))
        return NULL;
    /* It is what a failed step before this one leaves. */
    return json_array_size(objects) ? objects : err_null(err, ERR_INVALID, "it holds no object");
}

/* What other objects live in, or are of, comes first. */
static int rank(const json_t *entry)
{
    return !text_among(js_str(entry, "object.kind"), "Namespace CustomResourceDefinition");
}

static int by_rank(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return rank(a) - rank(b);
}

static bool add_objects(json_t *entries, const char *name, const json_t *manifest, struct err *err)
{
    const char *text = js_str(manifest, "content"), *namespace = js_str(manifest, "namespace");
    const json_t *objects = manifests_parse(text, strlen(text), err);

    JS_EACH (object, objects) {
        if (!*obj_namespace(object))
            js_set_str(object, "metadata.namespace", *namespace ? namespace : "default");
        json_array_append(entries, json_pack("{ss sb so}", "manifest", name, "once",
                                             js_is(manifest, "policy", "Once"), "object", object));
    }
    return objects != NULL;
}

/* Two that differ would undo each other. */
static bool drop_twins(json_t *entries, struct err *err)
{
    json_t *seen = json_object();

    for (size_t i = 0; i < json_array_size(entries);) {
        json_t *entry = json_array_get(entries, i), *object = js_get(entry, "object");
        const char *what = scratch_printf("%s %s", js_str(object, "kind"), obj_key(object));
        const char *id = scratch_printf("%s %s", key_namespace(js_str(object, "apiVersion")), what);
        const json_t *twin = json_object_get(seen, id);

        if (!twin) {
            json_object_set(seen, id, entry);
            i++;
        } else if (json_equal(js_get(twin, "object"), object)) {
            json_array_remove(entries, i);
        } else {
            return err_set(err, ERR_INVALID, "%s is in %s, and again in %s; keep one",
                           text_one_line(text_cut(what, 200)), js_str(twin, "manifest"),
                           js_str(entry, "manifest"));
        }
    }
    return true;
}

static json_t *read_all(const json_t *manifests, struct err *err)
{
    json_t *entries = json_array();
    size_t bytes = 0;

    JS_EACH (key, js_keys(manifests)) {
        const char *name = js_str(key, "");
        const json_t *manifest = json_object_get(manifests, name);

        if (check_dns_name(key) || strchr(name, '.') || strlen(name) > MAX_NAME)
            return err_null(err, ERR_INVALID,
                            "the name \"%s\" is not of lower-case letters, digits and hyphens",
                            text_one_line(text_cut(name, MAX_NAME)));
        /* The rows below this one say what is wrong with those. */
        if (!json_is_string(js_get(manifest, "content")))
            continue;
        bytes += strlen(js_dump_like_go(js_get(manifest, "content")));
        if (bytes > MANIFESTS_MAX_BYTES)
            return err_null(err, ERR_INVALID,
                            "together they are larger than %d KiB; install the rest with kubectl "
                            "or Helm",
                            MANIFESTS_MAX_BYTES >> 10);
        if (!add_objects(entries, name, manifest, err)) {
            err_wrap(err, "%s", name);
            return NULL;
        }
    }
    if (json_array_size(entries) > MAX_OBJECTS)
        return err_null(err, ERR_INVALID, "together they hold more than %d objects", MAX_OBJECTS);
    return drop_twins(entries, err) ? entries : NULL;
}

const char *manifests_check(const json_t *manifests)
{
    struct err err;
    bool is_valid;

    {
        SCRATCH;

        is_valid = read_all(manifests, &err);
    }
    return is_valid ? NULL : scratch_printf("valid manifests: %s", err.text);
}

json_t *manifests_objects(const json_t *manifests)
{
    json_t *entries = read_all(manifests, &(struct err){0});

    js_sort(entries, by_rank, NULL);
    return entries;
}

const char *manifests_digest(const json_t *manifests)
{
    json_t *given = js_copy(manifests);

    js_drop_nulls(given);
    return json_object_size(given) ? digest_sha256(js_dump(given)) : NULL;
}
