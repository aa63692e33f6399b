#include "base/metrics.h"

#include "base/map.h"
#include "base/text.h"

#include <inttypes.h>

/* Tenants choose some label values; past this many series, new ones lose their labels. */
enum {
    MAX_SERIES = 512
};

static struct map families; /* name -> map of rendered labels -> int64_t */

static const char *escape(const char *value)
{
    return text_replace(text_replace(text_one_line(value), "\\", "\\\\"), "\"", "\\\"");
}

void metrics_add(const char *name, int64_t amount, ...)
{
    SCRATCH;
    AUTO_BUF struct buf labels = {0};
    va_list args;

    va_start(args, amount);
    for (const char *label; (label = va_arg(args, const char *));)
        buf_printf(&labels, "%s%s=\"%s\"", labels.len ? "," : "", label,
                   escape(va_arg(args, const char *)));
    va_end(args);

    struct map_entry *family = map_entry(&families, name);
    if (!family->value)
        family->value = NEW(struct map);

    struct map *all = family->value;
    bool fits = all->count < MAX_SERIES || map_get(all, buf_str(&labels));
    struct map_entry *series = map_entry(all, fits ? buf_str(&labels) : "");
    if (!series->value)
        series->value = NEW(int64_t);
    *(int64_t *)series->value += amount;
}

void metrics_render(struct buf *out)
{
    MAP_EACH (family, &families) {
        buf_printf(out, "# TYPE %s %s\n", family->key,
                   text_ends(family->key, "_total") ? "counter" : "gauge");
        MAP_EACH (series, family->value)
            buf_printf(out, "%s{%s} %" PRId64 "\n", family->key, series->key,
                       *(int64_t *)series->value);
    }
}

static void free_family(void *family)
{
    map_clear(family, free);
    free(family);
}

void metrics_reset(void)
{
    map_clear(&families, free_family);
}
