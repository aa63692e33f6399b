#include "model/downward.h"

#include "base/buf.h"
#include "kube/object.h"
#include "kube/quantity.h"
#include "model/resources.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* As Go's %q, but that characters beyond ASCII are never escaped. */
static void add_quoted(struct buf *out, const json_t *string)
{
    static const char special[] = "\a\b\f\n\r\t\v\\\"", letters[] = "abfnrtv\\\"";
    const char *text = js_str(string, "");

    buf_add_char(out, '"');
    for (size_t i = 0; i < json_string_length(string); i++) {
        const char *escape = text[i] ? strchr(special, text[i]) : NULL;

        if (escape)
            buf_printf(out, "\\%c", letters[escape - special]);
        else if (iscntrl((unsigned char)text[i]))
            buf_printf(out, "\\x%02x", (unsigned char)text[i]);
        else
            buf_add_char(out, text[i]);
    }
    buf_add_char(out, '"');
}

const char *downward_format_map(const json_t *map)
{
    AUTO_BUF struct buf out = {0};

    JS_EACH (key, js_keys(map)) {
        buf_printf(&out, "%s%s=", out.len ? "\n" : "", js_str(key, ""));
        add_quoted(&out, json_object_get(map, js_str(key, "")));
    }
    return buf_scratch(&out);
}

const char *downward_subscript(const char *field_path, const char *field)
{
    const char *start = scratch_printf("%s['", field);

    if (!text_starts(field_path, start) || !text_ends(field_path + strlen(start), "']"))
        return NULL;
    field_path += strlen(start);
    return scratch_strndup(field_path, strlen(field_path) - strlen("']"));
}

const char *downward_field(const json_t *pod, const char *field_path)
{
    const char *label = downward_subscript(field_path, "metadata.labels");
    const char *annotation = downward_subscript(field_path, "metadata.annotations");

    if (label || annotation) {
        const char *value = label ? obj_label(pod, label) : obj_annotation(pod, annotation);

        return value ? value : "";
    }
    if (text_among(field_path, "metadata.labels metadata.annotations"))
        return downward_format_map(js_get(pod, field_path));
    if (text_among(field_path, "status.hostIPs status.podIPs"))
        return js_join(js_select(js_get(pod, field_path), "[].ip"), ",");
    if (text_among(field_path, "metadata.name metadata.namespace metadata.uid spec.nodeName "
                               "spec.serviceAccountName status.hostIP status.podIP"))
        return js_str(pod, field_path);
    return NULL;
}

const char *downward_resource(const json_t *pod, const json_t *container, const json_t *reference,
                              const json_t *allocatable)
{
    const char *name = js_str(reference, "resource"), *side = text_next(&name, '.');

    if (!side || !text_among(side, "limits requests") || !*name)
        return NULL;
    name += *name == '.';

    __int128 amount = amounts_get(js_entry(container, "resources", side), name).nanos;
    __int128 divisor = amounts_get(reference, "divisor").nanos;
    if (!amount && text_eq(side, "limits"))
        amount = amounts_get(js_get(pod, "spec.resources.limits"), name).nanos;
    if (!amount && text_eq(side, "limits"))
        amount = amounts_get(allocatable, name).nanos;
    if (divisor <= 0)
        divisor = QUANTITY_UNIT;
    return scratch_printf("%" PRId64, (int64_t)((amount + divisor - 1) / divisor));
}
