/* Custom resources that --config sends to the host or shows from it
 * (docs/how-to/sync-custom-resources.md). */
#include "sync/from_host/definitions.h"
#include "sync/from_host/issued_secrets.h"
#include "sync/from_host/mirror.h"
#include "sync/kinds.h"
#include "sync/messages.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/selectors.h"
#include "sync/to_host/unsynced.h"

#include <string.h>

#define ANNOTATION_SENT_FIELDS NAMES_DOMAIN "/sent-fields"

static const struct {
    const char *list, *kind; /* a list of paths in --config, and what is copied for them */
} name_lists[] = {{"names"}, {"secrets", "Secret"}, {"configMaps", "ConfigMap"}, {"madeSecrets"}};

/* Whether a reference is to a host object that the administrator shares. */
static bool is_shared(const json_t *rules, const json_t *reference)
{
    JS_EACH (shared, js_get(rules, "shared"))
        if (js_is(reference, "name", js_str(shared, "name")) &&
            text_eq(js_str(reference, "namespace"), js_str(shared, "namespace")) &&
            (!js_get(shared, "kind") || js_is(reference, "kind", js_str(shared, "kind"))))
            return true;
    return false;
}

/* For {name, namespace, kind}, the usual shape of a reference. */
static void translate_reference(struct translation *translation, const char *field,
                                json_t *reference)
{
    const char *own = obj_namespace(translation->original), *name = js_str(reference, "name");
    const char *namespace = js_str(reference, "namespace");

    if (is_shared(translation->kind->rules, reference))
        return;
    if (*namespace && !text_eq(namespace, own))
        translation_refuse(translation, scratch_printf("%s.namespace", field),
                           "%s/%s is in another namespace, and is not shared by --config",
                           text_cut(namespace, 63), text_cut(name, 253));
    if (text_starts(js_str(reference, "kind"), "Cluster"))
        translation_refuse(translation, scratch_printf("%s.name", field),
                           "the host's %s %s is not shared by --config",
                           text_cut(js_str(reference, "kind"), 63), text_cut(name, 253));
    if (*namespace)
        js_set_str(reference, "namespace", translation->syncer->host->namespace);
    if (*name)
        js_set_str(reference, "name", names_host(translation->syncer->name, own, name));
}

static void translate_names(struct translation *translation)
{
    json_t *paths = json_object(); /* a set, since a path may be in two lists */

    for (size_t i = 0; i < COUNT(name_lists); i++)
        JS_EACH (path, js_get(translation->kind->rules, name_lists[i].list))
            json_object_set(paths, js_str(path, ""), path);
    JS_EACH_KEY (path, value, paths) {
        if (!text_ends(path, ".name")) {
            translation_rename(translation, path);
            continue;
        }

        const char *holder = scratch_strndup(path, strlen(path) - strlen(".name"));
        JS_EACH (reference, js_select(translation->copy, holder))
            translate_reference(translation, holder, reference);
    }
}

static void replace_members(json_t *object, json_t *members)
{
    json_object_clear(object);
    json_object_update(object, members);
}

static void translate_selectors(struct translation *translation)
{
    const char *namespace = obj_namespace(translation->original);

    JS_EACH (path, js_get(translation->kind->rules, "selectors"))
        JS_EACH (selector, js_select(translation->copy, js_str(path, "")))
            replace_members(selector, selector_to_host(translation->syncer, selector, namespace));
    JS_EACH (path, js_get(translation->kind->rules, "labelMaps"))
        JS_EACH (labels, js_select(translation->copy, js_str(path, "")))
            replace_members(labels, js_get(selector_to_host(
                                               translation->syncer,
                                               json_pack("{sO}", "matchLabels", labels), namespace),
                                           "matchLabels"));
}

static void check(struct translation *translation)
{
    const json_t *rules = translation->kind->rules;

    JS_EACH (path, js_get(rules, "refuse"))
        if (json_array_size(js_select(translation->original, js_str(path, ""))))
            translation_refuse(translation, js_str(path, ""),
                               "--config does not let it reach the host");
    translation_check_custom(translation);
}

/* The keys of an object and of the objects in it, with nothing for values. */
static json_t *outline(const json_t *value)
{
    json_t *keys = json_object();

    JS_EACH_KEY (key, member, value)
        json_object_set(keys, key, outline(member));
    return keys;
}

/* `wanted`, and whatever else `stored` has that sublet did not send. */
static json_t *keep_others(json_t *wanted, const json_t *stored, const json_t *sent)
{
    if (!json_is_object(wanted))
        return wanted;
    JS_EACH_KEY (key, member, stored) {
        if (json_object_get(wanted, key))
            keep_others(json_object_get(wanted, key), member, json_object_get(sent, key));
        else if (!json_object_get(sent, key))
            json_object_set(wanted, key, member);
    }
    return wanted;
}

static json_t *content_of(const json_t *object)
{
    json_t *content = json_object();

    js_copy_fields(content, object, from_host_content(object));
    return js_copy(content);
}

/* Some controllers write into the spec, so a copy records which of its fields are the tenant's. */
static void share_with_host(struct translation *translation)
{
    const char *record = obj_annotation(translation->stored, ANNOTATION_SENT_FIELDS);
    json_t *content = content_of(translation->copy), *stored = content_of(translation->stored);

    obj_set_annotation(translation->copy, ANNOTATION_SENT_FIELDS, js_dump(outline(content)));
    keep_others(content, stored, record ? js_parse(record, strlen(record), NULL) : NULL);
    json_object_update(translation->copy, content);
    json_object_update(stored, content);
    translation->owned = from_host_content(stored);
}

static void translate(struct translation *translation)
{
    json_object_update(translation->copy, content_of(translation->original));
    check(translation);
    translate_names(translation);
    translate_selectors(translation);
    share_with_host(translation);
}

static void translate_status(const struct translation *translation, json_t *value,
                             bool has_generations)
{
    const char *text = js_str(value, "");

    if (*text && !strpbrk(text, " ."))
        json_string_set(value, message_to_tenant(translation->syncer, text, translation->original));
    JS_EACH (item, value)
        translate_status(translation, item, has_generations);
    JS_EACH_KEY (key, member, value) {
        if (has_generations && text_eq(key, "observedGeneration"))
            translation_carry_generation(translation, member);
        translate_status(translation, member, has_generations);
    }
}

static void reflect(struct plan *plan, const struct to_host *to_host,
                    const struct translation *translation)
{
    /* Without a subresource, writing the status would itself move the generation. */
    bool is_subresource = js_is(to_host->kind.rules, "status", "subresource");
    json_t *desired = translation_with_status(translation);

    if (js_is(to_host->kind.rules, "status", "none") || !js_get(desired, "status"))
        return;
    translate_status(translation, js_get(desired, "status"), is_subresource);
    plan_update(plan, to_host->pair.tenant, translation->original, desired, .owned = "status",
                .subresource = is_subresource ? "status" : NULL, .verbatim = true);
}

static void index_references(const void *to_host, const json_t *object, json_t *values)
{
    const json_t *rules = ((const struct to_host *)to_host)->kind.rules;

    for (size_t i = 0; i < COUNT(name_lists); i++)
        JS_EACH (path, name_lists[i].kind ? js_get(rules, name_lists[i].list) : NULL)
            JS_EACH (name, js_select(object, js_str(path, "")))
                if (*js_str(name, ""))
                    json_array_append(
                        values,
                        js_string(references_key(name_lists[i].kind, key_join(obj_namespace(object),
                                                                              js_str(name, "")))));
    annotations_index_references(object, values);
}

static const struct resource *resource_of(const struct syncer *syncer, const json_t *rules,
                                          bool namespaced)
{
    SCRATCH_IN(executor_arena(syncer->executor));
    struct resource *resource = scratch_alloc(sizeof *resource);
    const char *kind = js_str(rules, "kind");

    *resource = (struct resource){js_str(rules, "apiVersion"), kind,
                                  js_get(rules, "plural") ? js_str(rules, "plural")
                                                          : resource_guess_plural(kind),
                                  namespaced};
    return resource;
}

static void start_definition(struct syncer *syncer, const struct resource *resource,
                             const json_t *rules, struct cache *on_host)
{
    definition_start(syncer,
                     (struct definition){resource, on_host, js_is(rules, "definition", "host"),
                                         !js_is(rules, "status", "field")});
}

static const char *hook_name(const struct syncer *syncer, size_t index)
{
    SCRATCH_IN(executor_arena(syncer->executor));

    return scratch_printf("custom-%zu", index);
}

static void start_to_host(struct syncer *syncer, const json_t *rules, size_t index)
{
    const struct resource *resource = resource_of(syncer, rules, true);
    struct to_host *to_host = to_host_start(
        syncer, (struct to_host_kind){resource, translate, reflect, .precious = true,
                                      .hook = hook_name(syncer, index), .rules = rules});

    to_host_add_references(to_host, index_references);
    if (js_len(rules, "madeSecrets"))
        issued_secrets_add(to_host, js_get(rules, "madeSecrets"));
    start_definition(syncer, resource, rules, to_host->pair.host);
}

static void drop_status(json_t *shown)
{
    js_del(shown, "status");
}

static void start_from_host(struct syncer *syncer, const json_t *rules)
{
    const char *into = json_string_value(js_get(rules, "into"));
    const char *namespace = json_string_value(js_get(rules, "namespace"));
    const struct resource *resource = resource_of(syncer, rules, into != NULL);
    struct mirror *mirror = mirror_start(
        syncer, (struct mirror_kind){resource, .has_status = !js_is(rules, "status", "field"),
                                     .adapt = js_is(rules, "status", "none") ? drop_status : NULL});
    struct mirror_source source = {.to_namespace = into, .only = js_get(rules, "only")};

    if (into)
        source.namespace = namespace ? namespace : syncer->host->namespace;
    start_definition(syncer, resource, rules, mirror_add(mirror, source));
}

static const json_t *kinds_to_host(const struct syncer *syncer)
{
    SCRATCH_IN(executor_arena(syncer->executor));
    json_t *kinds = json_array();

    JS_EACH (rules, js_get(syncer->config, "toHost.customResources")) {
        const struct resource *resource = resource_of(syncer, rules, true);

        json_array_append(kinds, json_pack("{ss ss ss}", "apiVersion", resource->api_version,
                                           "kind", resource->kind, "plural", resource->plural));
    }
    return kinds;
}

void custom_start(struct syncer *syncer)
{
    unsynced_track_custom(syncer, kinds_to_host(syncer));
    JS_EACH (rules, js_get(syncer->config, "toHost.customResources"))
        start_to_host(syncer, rules, rules_index);
    JS_EACH (rules, js_get(syncer->config, "fromHost.customResources"))
        start_from_host(syncer, rules);
}
