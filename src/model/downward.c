#include "model/downward.h"

#include "base/buf.h"
#include "kube/object.h"
#include "kube/quantity.h"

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

static const char *join_addresses(const json_t *list)
{
    AUTO_BUF struct buf out = {0};

    JS_EACH (address, list)
        buf_printf(&out, "%s%s", out.len ? "," : "", js_str(address, "ip"));
    return buf_scratch(&out);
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
        return join_addresses(js_get(pod, field_path));
    if (text_among(field_path, "metadata.name metadata.namespace metadata.uid spec.nodeName "
                               "spec.serviceAccountName status.hostIP status.podIP"))
        return js_str(pod, field_path);
    return NULL;
}

static __int128 nanos_in(const json_t *quantities, const char *name)
{
    struct quantity quantity;

    return quantity_parse(js_str(json_object_get(quantities, name), ""), &quantity) ? quantity.nanos
                                                                                    : 0;
}

const char *downward_resource(const json_t *pod, const json_t *container, const json_t *reference,
                              const json_t *allocatable)
{
    const char *name = js_str(reference, "resource"), *side = text_next(&name, '.');

    if (!side || !text_among(side, "limits requests") || !*name)
        return NULL;
    name += *name == '.';

    __int128 amount = nanos_in(js_get(js_get(container, "resources"), side), name);
    __int128 divisor = nanos_in(reference, "divisor");
    if (!amount && text_eq(side, "limits"))
        amount = nanos_in(js_get(pod, "spec.resources.limits"), name);
    if (!amount && text_eq(side, "limits"))
        amount = nanos_in(allocatable, name);
    if (divisor <= 0)
        divisor = QUANTITY_UNIT;
    return scratch_printf("%" PRId64, (int64_t)((amount + divisor - 1) / divisor));
}
