#include "node/stats/samples.h"

#include "base/text.h"

#include <inttypes.h>

void samples_add(struct family *family, const char *labels, double value, int64_t time)
{
    struct buf *out = family->out;

    if (!family->has_begun)
        buf_printf(out, "# TYPE %s %s\n", family->name,
                   text_ends(family->name, "_total") ? "counter" : "gauge");
    family->has_begun = true;
    buf_printf(out, *labels ? "%s{%s} %.15g" : "%s%s %.15g", family->name, labels, value);
    if (time)
        buf_printf(out, " %" PRId64, time);
    buf_add_char(out, '\n');
}

void samples_add_one(struct buf *out, const char *name, const char *labels, double value)
{
    samples_add(&(struct family){out, name}, labels, value, 0);
}

const char *samples_labels(const char *name, ...)
{
    AUTO_BUF struct buf out = {0};
    va_list args;

    va_start(args, name);
    for (; name; name = va_arg(args, const char *)) {
        buf_printf(&out, "%s%s=\"", out.len ? "," : "", name);
        for (const char *value = va_arg(args, const char *); *value; value++) {
            if (*value == '\\' || *value == '"' || *value == '\n')
                buf_add_char(&out, '\\');
            buf_add_char(&out, (char)(*value == '\n' ? 'n' : *value));
        }
        buf_add_char(&out, '"');
    }
    va_end(args);
    return buf_scratch(&out);
}
