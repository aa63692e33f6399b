/* What the translators of down.h share. */
#include "sync/annotations.h"
#include "sync/kinds/down.h"
#include "sync/messages.h"

void passage_refuse(struct passage *passage, const char *field, const char *fmt, ...)
{
    va_list args;

    if (passage->why)
        return;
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

void passage_check_hostname(struct passage *passage, const char *field, const char *hostname)
{
    if (annotations_allow_hostname(passage->syncer, hostname))
        return;
    if (*hostname)
        passage_refuse(passage, field, "\"%s\" is not in isolation.hostnames",
                       text_cut(hostname, 253));
    else
        passage_refuse(passage, field, "would answer for names outside isolation.hostnames");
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
