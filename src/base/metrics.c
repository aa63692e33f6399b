#include "base/metrics.h"

#include "base/arena.h"
#include "base/map.h"
#include "base/text.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_LABELS_SIZE = 1024
};

/* In milliseconds. */
static const int64_t bounds[] = {2, 5, 10, 25, 100, 250, 1000, 5000, 30000};

struct family {
    const char *help;
    bool is_histogram;
    struct map series; /* by rendered labels: an int64_t, or a histogram */
};

struct histogram {
    int64_t sum, counts[COUNT(bounds) + 1];
};

static struct map families;
/* Series last for ever. Scattered over the heap, each would pin a page while the tenant sleeps. */
static struct arena arena;

static void *find_or_add(struct map *map, const char *key, size_t size)
{
    SCRATCH_IN(&arena);
    struct map_entry *slot = map_entry_in(map, key, &arena);

    if (!slot->value)
        slot->value = scratch_alloc(size);
    return slot->value;
}

static char *write_value(char *at, const char *value)
{
    size_t len = strnlen(value, METRICS_MAX_VALUE);

    while (len && (value[len] & 0xc0) == 0x80) /* inside a character */
        len--;
    for (size_t i = 0; i < len; i++) {
        if (value[i] == '"' || value[i] == '\\')
            *at++ = '\\';
        *at++ = iscntrl((unsigned char)value[i]) ? '?' : value[i];
    }
    return at;
}

/* `instead`, unless NULL, replaces each value. */
static void write_labels(char *labels, va_list args, const char *instead)
{
    char *at = labels;

    for (const char *name; (name = va_arg(args, const char *));) {
        const char *value = va_arg(args, const char *);

        assert(at - labels + strlen(name) + 2 * (size_t)METRICS_MAX_VALUE + 5 < MAX_LABELS_SIZE);
        if (at != labels)
            *at++ = ',';
        at = write_value(stpcpy(stpcpy(at, name), "=\""), instead ? instead : value);
        *at++ = '"';
    }
    *at = '\0';
}

static void *find_series(const struct metric *metric, bool is_histogram, va_list args)
{
    struct family *family = find_or_add(&families, metric->name, sizeof *family);
    char labels[MAX_LABELS_SIZE];
    va_list first;

    family->help = metric->help;
    family->is_histogram = is_histogram;
    va_copy(first, args);
    write_labels(labels, first, NULL);
    va_end(first);
    if (family->series.count >= METRICS_MAX_SERIES && !map_get(&family->series, labels))
        write_labels(labels, args, "other");
    return find_or_add(&family->series, labels,
                       is_histogram ? sizeof(struct histogram) : sizeof(int64_t));
}

void metrics_add(const struct metric *metric, int64_t amount, ...)
{
    va_list args;

    va_start(args, amount);
    *(int64_t *)find_series(metric, false, args) += amount;
    va_end(args);
}

void metrics_set(const struct metric *metric, int64_t value, ...)
{
    va_list args;

    va_start(args, value);
    *(int64_t *)find_series(metric, false, args) = value;
    va_end(args);
}

void metrics_observe(const struct metric *metric, int64_t milliseconds, ...)
{
    size_t bucket = 0;
    va_list args;

    va_start(args, milliseconds);
    struct histogram *histogram = find_series(metric, true, args);
    va_end(args);
    while (bucket < COUNT(bounds) && milliseconds > bounds[bucket])
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += milliseconds;
}

static void render_histogram(struct buf *out, const char *name, const char *labels,
                             const struct histogram *histogram)
{
    int64_t count = 0;

    for (size_t i = 0; i <= COUNT(bounds); i++) {
        count += histogram->counts[i];
        buf_printf(out, "%s_bucket{%s%sle=\"%s\"} %" PRId64 "\n", name, labels, *labels ? "," : "",
                   i < COUNT(bounds) ? scratch_printf("%g", (double)bounds[i] / 1000) : "+Inf",
                   count);
    }
    buf_printf(out, "%s_sum{%s} %.3f\n%s_count{%s} %" PRId64 "\n", name, labels,
               (double)histogram->sum / 1000, name, labels, count);
}

static void render_family(struct buf *out, const char *name, const struct family *family)
{
    SCRATCH;
    const char *type = text_ends(name, "_total") ? "counter" : "gauge";

    buf_printf(out, "# HELP %s %s\n", name, family->help);
    buf_printf(out, "# TYPE %s %s\n", name, family->is_histogram ? "histogram" : type);
    MAP_EACH (series, &family->series) {
        if (family->is_histogram)
            render_histogram(out, name, series->key, series->value);
        else
            buf_printf(out, "%s{%s} %" PRId64 "\n", name, series->key, *(int64_t *)series->value);
    }
}

void metrics_render(struct buf *out)
{
    MAP_EACH (family, &families)
        render_family(out, family->key, family->value);
}

void metrics_reset(void)
{
    MAP_EACH (family, &families)
        map_forget(&((struct family *)family->value)->series);
    map_forget(&families);
    arena_free(&arena);
}
