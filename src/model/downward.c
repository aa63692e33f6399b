#include "model/downward.h"

#include "base/buf.h"

#include <ctype.h>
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
