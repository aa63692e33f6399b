#include "base/buf.h"
#include "base/int.h"
#include "inspect/churn.h"
#include "kube/object.h"

#include <inttypes.h>
#include <string.h>

enum {
    COLUMNS = 5
};

static const char *joined(const json_t *texts)
{
    return text_one_line(js_join(texts, ", "));
}

static json_t *cells(const json_t *finding)
{
    const char *key = key_join(js_str(finding, "namespace"), js_str(finding, "name"));

    return json_pack("[sssss]", scratch_printf("%" PRId64, js_int(finding, "perMinute")),
                     js_str(finding, "fault"),
                     text_one_line(scratch_printf("%s %s", js_str(finding, "kind"), key)),
                     joined(js_get(finding, "writers")), joined(js_get(finding, "fields")));
}

static const char *cell(const json_t *row, size_t column)
{
    return js_str(json_array_get(row, column), "");
}

static void add_line(struct buf *out, const char *line, size_t width)
{
    buf_printf(out, "%s\n", width ? text_cut(line, width) : line);
}

static void add_findings(struct buf *out, const json_t *findings, size_t width)
{
    json_t *rows = json_pack("[[sssss]]", "PER-MINUTE", "FAULT", "OBJECT", "WRITERS", "FIELDS");
    int widths[COLUMNS] = {0};

    JS_EACH (finding, findings)
        json_array_append(rows, cells(finding));
    JS_EACH (row, rows)
        for (size_t i = 0; i < COLUMNS - 1; i++)
            widths[i] = (int)int_max(widths[i], (int64_t)strlen(cell(row, i)) + 2);
    JS_EACH (row, rows) {
        AUTO_BUF struct buf line = {0};

        for (size_t i = 0; i < COLUMNS; i++)
            buf_printf(&line, "%-*s", widths[i], cell(row, i));
        add_line(out, buf_str(&line), width);
    }
}

static void add_skipped(struct buf *out, const json_t *skipped)
{
    json_t *by_reason = json_object();

    JS_EACH (entry, skipped) {
        if (!json_object_get(by_reason, js_str(entry, "reason")))
            json_object_set(by_reason, js_str(entry, "reason"), json_array());
        json_array_append(json_object_get(by_reason, js_str(entry, "reason")),
                          js_get(entry, "kind"));
    }
    JS_EACH_KEY (reason, kinds, by_reason)
        buf_printf(out, "Skipped (%s): %s\n", text_one_line(reason), joined(kinds));
}

const char *churn_table(const json_t *report, size_t width)
{
    AUTO_BUF struct buf out = {0};
    size_t shown = js_len(report, "findings");

    if (shown)
        add_findings(&out, js_get(report, "findings"), width);
    if (js_int(report, "more"))
        buf_printf(&out, "and %" PRId64 " more\n", js_int(report, "more"));
    add_line(&out,
             scratch_printf("%s in %" PRId64 " writes to %" PRId64 " kinds over %" PRId64 " s.",
                            shown ? "Found" : "No churn", js_int(report, "writes"),
                            js_int(report, "kinds"), js_int(report, "seconds")),
             width);
    if (width)
        return buf_scratch(&out);
    if (js_int(report, "unjudged"))
        buf_printf(&out,
                   "Memory was short for %" PRId64 " of them; narrow it with -n or --ignore.\n",
                   js_int(report, "unjudged"));
    add_skipped(&out, js_get(report, "skipped"));
    return buf_scratch(&out);
}
