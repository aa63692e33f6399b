#include "model/downward.h"

#include "base/buf.h"
#include "kube/object.h"
#include "kube/quantity.h"
#include "model/resources.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* Beyond ASCII: controls, spaces, format characters, and those for private use or for no use. */
static const uint32_t unprintable[][2] = {
    {0x80, 0xa0},       {0xad, 0xad},        {0x600, 0x605},     {0x61c, 0x61c},
    {0x6dd, 0x6dd},     {0x70f, 0x70f},      {0x890, 0x891},     {0x8e2, 0x8e2},
    {0x1680, 0x1680},   {0x180e, 0x180e},    {0x2000, 0x200f},   {0x2028, 0x202f},
    {0x205f, 0x206f},   {0x3000, 0x3000},    {0xe000, 0xf8ff},   {0xfdd0, 0xfdef},
    {0xfeff, 0xfeff},   {0xfff0, 0xfffb},    {0xfffe, 0xffff},   {0x110bd, 0x110bd},
    {0x110cd, 0x110cd}, {0x13430, 0x1343f},  {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a},
    {0xe0000, 0xe00ff}, {0xe01f0, 0x10ffff},
};

/* Adds the character of several bytes at the start of `text`, which is UTF-8. Returns its size. */
static size_t add_wide(struct buf *out, const char *text)
{
    uint32_t code = 0;
    size_t size = 1;

    for (; (text[size] & 0xc0) == 0x80; size++)
        code = code << 6 | (text[size] & 0x3f);
    code |= (uint32_t)(text[0] & (0x7f >> size)) << 6 * (size - 1);
    for (size_t i = 0; i < COUNT(unprintable); i++) {
        if (code >= unprintable[i][0] && code <= unprintable[i][1]) {
            buf_printf(out, code > 0xffff ? "\\U%08" PRIx32 : "\\u%04" PRIx32, code);
            return size;
        }
    }
    buf_add(out, text, size);
    return size;
}

/* As Go's %q, which also escapes the code points that its version of Unicode has not assigned. */
static void add_quoted(struct buf *out, const json_t *string)
{
    static const char special[] = "\a\b\f\n\r\t\v\\\"", letters[] = "abfnrtv\\\"";
    const char *text = js_str(string, "");

    buf_add_char(out, '"');
    for (size_t i = 0; i < json_string_length(string); i++) {
        const char *escape = text[i] ? strchr(special, text[i]) : NULL;

        if (escape)
            buf_printf(out, "\\%c", letters[escape - special]);
        else if (text[i] & 0x80)
            i += add_wide(out, text + i) - 1;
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
