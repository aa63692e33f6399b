/* A diagnosis for people: each cause with its remedy, and last what follows from them. */
#include "base/buf.h"
#include "inspect/why/why.h"

#include <inttypes.h>

static void add_entry(struct buf *out, const json_t *entry, const char *lead)
{
    int64_t others = js_int(entry, "count") - 1;

    buf_printf(out, "%s%s%s: %s\n  fix: %s\n", lead, text_one_line(js_str(entry, "object")),
               others ? scratch_printf(" and %" PRId64 " more", others) : "",
               text_one_line(js_str(entry, "message")), text_one_line(js_str(entry, "remedy")));
    if (js_get(entry, "hostObject") && !*lead)
        buf_printf(out, "  on the host: %s\n", text_one_line(js_str(entry, "hostObject")));
}

static void add_diagnosis(struct buf *out, const json_t *diagnosis)
{
    const char *namespace = js_str(diagnosis, "namespace");
    const char *name = text_one_line(
        scratch_printf("%s%s%s", js_str(diagnosis, "object"), *namespace ? " in " : "", namespace));
    const json_t *causes = js_get(diagnosis, "causes");

    if (js_get(diagnosis, "hostObject"))
        buf_printf(out, "%s on the host belongs to %s.\n",
                   text_one_line(js_str(diagnosis, "hostObject")), name);
    JS_EACH (cause, causes)
        add_entry(out, cause, "");
    buf_printf(out, "%s%s is %s.\n", json_array_size(causes) ? "So " : "", name,
               text_one_line(js_str(diagnosis, "summary")));
    /* Beside a cause, a note on an object that works would only distract. */
    JS_EACH (note, js_get(diagnosis, "notes"))
        if (!json_array_size(causes) || js_find(causes, "object", js_str(note, "object")))
            add_entry(out, note, "note: ");
}

static void add_overview(struct buf *out, const json_t *overview)
{
    const char *namespace = js_str(overview, "namespace");

    JS_EACH (diagnosis, js_get(overview, "objects")) {
        buf_add_str(out, diagnosis_index ? "\n" : "");
        add_diagnosis(out, diagnosis);
    }
    if (js_bool(overview, "hasMore"))
        buf_add_str(out,
                    "\nMore objects are not ready; name one, or choose a namespace with -n.\n");
    if (js_bool(overview, "ready"))
        buf_printf(out, "No workload of tenant %s is stuck%s%s.\n", js_str(overview, "tenant"),
                   *namespace ? " in " : "", text_one_line(namespace));
}

const char *why_text(const json_t *diagnosis)
{
    AUTO_BUF struct buf out = {0};

    (js_get(diagnosis, "objects") ? add_overview : add_diagnosis)(&out, diagnosis);
    return buf_scratch(&out);
}
