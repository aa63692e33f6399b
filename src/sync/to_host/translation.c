#include "sync/to_host/translation.h"

#include "admission/admission.h"
#include "model/hostnames.h"
#include "model/unlisted.h"
#include "sync/messages.h"
#include "sync/to_host/annotations.h"

void translation_refuse(struct translation *translation, const char *field, const char *fmt, ...)
{
    va_list args;

    if (translation->why && !translation->lacks_grant)
        return;
    translation->lacks_grant = false;
    va_start(args, fmt);
    translation->field = field;
    translation->why = scratch_vprintf(fmt, args);
    va_end(args);
}

void translation_rename(struct translation *translation, const char *pattern)
{
    JS_EACH (name, js_select(translation->copy, pattern))
        if (*js_str(name, ""))
            json_string_set(name,
                            names_host(translation->syncer->name,
                                       obj_namespace(translation->original), js_str(name, "")));
}

void translation_check_class(struct translation *translation, const char *field, const char *name,
                             const char *list)
{
    const json_t *allowed = js_get(js_get(translation->syncer->config, "isolation"), list);

    if (js_find(allowed, "", "*") || (name && js_find(allowed, "", name)))
        return;
    if (name)
        translation_refuse(translation, field, "\"%s\" is not in isolation.%s", name, list);
    else
        translation_refuse(translation, field, "must name one of isolation.%s", list);
}

static const json_t *first_ungranted(const struct translation *translation, const json_t *claims)
{
    JS_EACH (claim, claims)
        if (!hostnames_grants(translation->syncer->config, js_str(claim, "hostname")))
            return claim;
    return NULL;
}

void translation_check_hostnames(struct translation *translation, const json_t *claims)
{
    const json_t *claim = first_ungranted(translation, claims);
    const char *hostname = text_cut(js_str(claim, "hostname"), 253);

    if (!claim || translation->why)
        return;
    translation_refuse(
        translation, js_str(claim, "field"),
        "%s is not in isolation.hostnames, so this does not reach the host until the "
        "host's administrator adds it there (sublet create --hostnames)",
        *hostname ? scratch_printf("\"%s\"", hostname)
                  : "without a name it would answer for all, and \"*\"");
    translation->lacks_grant = true;
}

void translation_check_custom(struct translation *translation)
{
    const json_t *rules = translation->kind->rules;
    const char *unlisted = unlisted_reference(rules, translation->original);

    if (unlisted)
        translation_refuse(
            translation, unlisted,
            "it seems to name another object, and would name one of the host's; the "
            "host's administrator can list it in toHost.customResources, under names, "
            "secrets, configMaps or verbatim");
    translation_check_hostnames(translation, hostnames_of_custom(rules, translation->original));
    translation->withdrawn =
        translation->stored && hostnames_is_route(rules) &&
        first_ungranted(translation, hostnames_of_custom(rules, translation->stored));
}

void translation_warn(const struct translation *translation, struct admission_call *call)
{
    if (translation->stays)
        return;
    if (translation->lacks_grant)
        admission_warn(call, scratch_printf("%s: %s", translation->field, translation->why));
    JS_EACH (warning, annotations_warnings(translation->syncer, translation->original))
        admission_warn(call, js_str(warning, ""));
}

void translation_check_unset(struct translation *translation, const char *field,
                             const char *setting)
{
    const json_t *value = js_get(translation->original, field);

    if (value && !text_eq(json_string_value(value), "") &&
        !js_bool(js_get(translation->syncer->config, "isolation"), setting))
        translation_refuse(
            translation, field,
            "could reach storage that is not this cluster's, and isolation.%s is off", setting);
}

static void translate_messages(const struct translation *translation, json_t *value)
{
    JS_EACH (item, value)
        translate_messages(translation, item);
    JS_EACH_KEY (key, member, value) {
        if (text_eq(key, "message") && json_is_string(member))
            json_string_set(member, message_to_tenant(translation->syncer, js_str(member, ""),
                                                      translation->original));
        translate_messages(translation, member);
    }
}

json_t *translation_with_status(const struct translation *translation)
{
    json_t *desired = js_copy(translation->original);

    js_set(desired, "status", js_copy(js_get(translation->stored, "status")));
    translate_messages(translation, js_get(desired, "status"));
    return desired;
}

void translation_carry_generation(const struct translation *translation, json_t *observed)
{
    int64_t latest = js_int(translation->stored, "metadata.generation");
    int64_t seen = js_int(observed, "");
    int64_t behind = (seen >= 0 && seen < latest ? latest - seen : 0) + translation->lags;
    int64_t generation = js_int(translation->original, "metadata.generation");

    json_integer_set(observed, generation > behind ? generation - behind : 0);
}
