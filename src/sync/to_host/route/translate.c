#include "sync/to_host/route/translate.h"

#include "contract/gateway_api.h"
#include "model/hostnames.h"
#include "sync/from_host/gateways.h"

#include <string.h>

#define FILTERS "spec.rules[].filters[] spec.rules[].backendRefs[].filters[]"

/* A field of a later release might name something of the host's. */
static const struct {
    const char *patterns, *fields;
} known[] = {
    {"spec", "parentRefs hostnames rules"},
    {"spec.parentRefs[]", "group kind namespace name sectionName port"},
    {"spec.rules[]", "name matches filters backendRefs timeouts retry sessionPersistence"},
    {ROUTE_BACKENDS, "group kind namespace name port weight filters"},
    {FILTERS, "type requestHeaderModifier responseHeaderModifier requestRedirect urlRewrite cors "
              "requestMirror externalAuth extensionRef"},
};

static bool is_kind(const json_t *reference, const char *group, const char *kind)
{
    return (!js_get(reference, "group") || js_is(reference, "group", group)) &&
           (!js_get(reference, "kind") || js_is(reference, "kind", kind));
}

const char *route_target(const json_t *route, const json_t *reference)
{
    const char *namespace = js_str(reference, "namespace");

    return key_join(*namespace ? namespace : obj_namespace(route), js_str(reference, "name"));
}

enum route_parent route_parent_of(const struct translation *translation, const json_t *parent)
{
    const struct syncer *syncer = translation->syncer;
    const char *key = route_target(translation->original, parent);

    if (!is_kind(parent, GATEWAY_GROUP, RES_GATEWAYS.kind) || gateways_is_tenants(syncer, key))
        return PARENT_TENANTS;
    return js_contains(syncer->config, "isolation.gateways", key) ? PARENT_GRANTED : PARENT_UNKNOWN;
}

const char *route_not_granted(const struct translation *translation, const json_t *parent)
{
    return scratch_printf("there is no Gateway %s here, and the host's administrator has not "
                          "granted one of that name in isolation.gateways",
                          text_cut(route_target(translation->original, parent), 320));
}

static void translate_parents(struct translation *translation)
{
    json_t *granted = json_array();
    const char *unknown = NULL;

    JS_EACH (parent, js_get(translation->copy, "spec.parentRefs")) {
        enum route_parent whose = route_parent_of(translation, parent);
        const char *key = route_target(translation->original, parent);

        if (whose == PARENT_UNKNOWN && !unknown)
            unknown = route_not_granted(translation, parent);
        if (whose != PARENT_GRANTED)
            continue;
        js_set_str(parent, "namespace", key_namespace(key));
        js_set_str(parent, "name", key_name(key));
        json_array_append(granted, parent);
    }
    if (json_array_size(granted)) {
        js_set(translation->copy, "spec.parentRefs", granted);
        translation->notice = unknown;
    } else if (unknown) {
        translation_refuse(translation, "spec.parentRefs", "%s", unknown);
        translation->lacks_grant = true; /* the Gateway may be the next object to come */
    } else {
        translation->stays = true;
    }
}

static bool grant_allows(const json_t *grant, const json_t *route, const char *kind,
                         const char *service)
{
    bool from = false, to = false;

    JS_EACH (each, js_get(grant, "spec.from"))
        from |= js_is(each, "group", GATEWAY_GROUP) && js_is(each, "kind", kind) &&
                js_is(each, "namespace", obj_namespace(route));
    JS_EACH (each, js_get(grant, "spec.to"))
        to |= !*js_str(each, "group") && js_is(each, "kind", RES_SERVICES.kind) &&
              (!js_get(each, "name") || js_is(each, "name", service));
    return from && to;
}

bool route_may_use(const struct translation *translation, const json_t *backend)
{
    const json_t *route = translation->original;
    const char *namespace = js_str(backend, "namespace");

    if (!*namespace || text_eq(namespace, obj_namespace(route)))
        return true;
    JS_EACH (grant, cache_list(cluster_cache(translation->syncer->tenant, &RES_REFERENCE_GRANTS),
                               namespace))
        if (grant_allows(grant, route, translation->kind->resource->kind, js_str(backend, "name")))
            return true;
    return false;
}

/* One that is not permitted gets a name that no Service has, so that only its share fails. */
static void translate_backend(struct translation *translation, json_t *backend)
{
    const char *key = route_target(translation->original, backend);
    const char *role = route_may_use(translation, backend) ? NULL : "not-permitted";

    if (!is_kind(backend, "", RES_SERVICES.kind))
        translation_refuse(translation, "spec.rules[].backendRefs[].kind",
                           "a route on the host's Gateway can lead only to Services");
    js_set_str(backend, "name",
               names_generated(translation->syncer->name, key_namespace(key), key_name(key), role));
    js_del(backend, "namespace");
}

bool route_has_rule(const json_t *config, const char *list, const char *group, const char *kind)
{
    JS_EACH (rules, js_get(js_get(config, list), "customResources"))
        if (text_eq(key_namespace(js_str(rules, "apiVersion")), group) &&
            js_is(rules, "kind", kind))
            return true;
    return false;
}

static void translate_extension(struct translation *translation, json_t *reference)
{
    const char *kind = js_str(reference, "kind");
    const char *key = key_join(obj_namespace(translation->original), js_str(reference, "name"));

    if (!route_has_rule(translation->syncer->config, "toHost", js_str(reference, "group"), kind))
        translation_refuse(translation, "spec.rules[].filters[].extensionRef",
                           "the kind \"%s\" is not in toHost.customResources, so the host has none "
                           "of this cluster's",
                           text_cut(kind, 63));
    js_set_str(reference, "name", syncer_host_name(translation->syncer, key));
    js_del(reference, "namespace");
}

static void check_fields(struct translation *translation, const char *patterns, const char *fields)
{
    for (const char *pattern; (pattern = text_next(&patterns, ' '));)
        JS_EACH (object, js_select(translation->copy, pattern))
            JS_EACH_KEY (key, value, object)
                if (strchr(key, ' ') || !text_among(key, fields))
                    translation_refuse(translation,
                                       scratch_printf("%s.%s", pattern, text_cut(key, 63)),
                                       "sublet does not know this field, so cannot pass it on");
}

void route_translate(struct translation *translation)
{
    const struct resource *resource = translation->kind->resource;
    const json_t *kind =
        json_pack("{ss ss}", "apiVersion", resource->api_version, "kind", resource->kind);

    translate_parents(translation);
    if (translation->stays || translation->why)
        return;
    js_del(translation->copy, "spec.useDefaultGateways"); /* the host's are not granted */
    for (size_t i = 0; i < COUNT(known); i++)
        check_fields(translation, known[i].patterns, known[i].fields);
    /* Traefik has pasted these into an expression, where one could add any host name. */
    if (strchr(js_dump(js_select(translation->copy, "spec.rules[].matches")), '`'))
        translation_refuse(translation, "spec.rules[].matches", "must not contain a backtick");
    JS_EACH (backend, js_select_all(translation->copy, ROUTE_BACKENDS))
        translate_backend(translation, backend);
    JS_EACH (filter, js_select_all(translation->copy, FILTERS))
        if (js_get(filter, "extensionRef"))
            translate_extension(translation, js_get(filter, "extensionRef"));
    translation_check_hostnames(translation, hostnames_of_custom(kind, translation->original));
}
