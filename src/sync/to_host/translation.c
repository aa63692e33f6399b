/* What the translators of down.h share. */
#include "admission/admission.h"
#include "model/hostnames.h"
#include "model/unlisted.h"
#include "sync/messages.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/generic.h"

void passage_refuse(struct passage *passage, const char *field, const char *fmt, ...)
{
    va_list args;

    if (passage->why && !passage->lacks_grant)
        return;
    passage->lacks_grant = false;
    va_start(args, fmt);
    passage->field = field;
    passage->why = scratch_vprintf(fmt, args);
    va_end(args);
}

void passage_rename(struct passage *passage, const char *pattern)
{
    JS_EACH (name, js_select(passage->copy, pattern))
        if (*js_str(name, ""))
            json_string_set(name, names_host(passage->syncer->name,
                                             obj_namespace(passage->original), js_str(name, "")));
}

void passage_check_class(struct passage *passage, const char *field, const char *name,
                         const char *list)
{
    const json_t *allowed = js_get(js_get(passage->syncer->config, "isolation"), list);

    if (js_find(allowed, "", "*") || (name && js_find(allowed, "", name)))
        return;
    if (name)
        passage_refuse(passage, field, "\"%s\" is not in isolation.%s", name, list);
    else
        passage_refuse(passage, field, "must name one of isolation.%s", list);
}

static const json_t *first_ungranted(const struct passage *passage, const json_t *claims)
{
    JS_EACH (claim, claims)
        if (!hostnames_grants(passage->syncer->config, js_str(claim, "hostname")))
            return claim;
    return NULL;
}

void passage_check_hostnames(struct passage *passage, const json_t *claims)
{
    const json_t *claim = first_ungranted(passage, claims);
    const char *hostname = text_cut(js_str(claim, "hostname"), 253);

    if (!claim || passage->why)
        return;
    passage_refuse(passage, js_str(claim, "field"),
                   "%s is not in isolation.hostnames, so this does not reach the host until the "
                   "host's administrator adds it there (sublet create --hostnames)",
                   *hostname ? scratch_printf("\"%s\"", hostname)
                             : "without a name it would answer for all, and \"*\"");
    passage->lacks_grant = true;
}

void passage_check_custom(struct passage *passage)
{
    const json_t *rules = passage->kind->rules;
    const char *unlisted = unlisted_reference(rules, passage->original);

    if (unlisted)
        passage_refuse(passage, unlisted,
                       "it seems to name another object, and would name one of the host's; the "
                       "host's administrator can list it in toHost.customResources, under names, "
                       "secrets, configMaps or verbatim");
    passage_check_hostnames(passage, hostnames_of_custom(rules, passage->original));
    passage->withdrawn = passage->stored && hostnames_is_route(rules) &&
                         first_ungranted(passage, hostnames_of_custom(rules, passage->stored));
}

void passage_warn(const struct passage *passage, struct admission_call *call)
{
    if (passage->stays)
        return;
    if (passage->lacks_grant)
        admission_warn(call, scratch_printf("%s: %s", passage->field, passage->why));
    JS_EACH (warning, annotations_warnings(passage->syncer, passage->original))
        admission_warn(call, js_str(warning, ""));
}

void passage_check_unset(struct passage *passage, const char *field, const char *setting)
{
    const json_t *value = js_get(passage->original, field);

    if (value && !text_eq(json_string_value(value), "") &&
        !js_bool(js_get(passage->syncer->config, "isolation"), setting))
        passage_refuse(passage, field,
                       "could reach storage that is not this cluster's, and isolation.%s is off",
                       setting);
}

static void translate_messages(const struct passage *passage, json_t *value)
{
    JS_EACH (item, value)
        translate_messages(passage, item);
    JS_EACH_KEY (key, member, value) {
        if (text_eq(key, "message") && json_is_string(member))
            json_string_set(
                member, message_to_tenant(passage->syncer, js_str(member, ""), passage->original));
        translate_messages(passage, member);
    }
}

json_t *passage_with_status(const struct passage *passage)
{
    json_t *desired = js_copy(passage->original);

    js_set(desired, "status", js_copy(js_get(passage->stored, "status")));
    translate_messages(passage, js_get(desired, "status"));
    return desired;
}
