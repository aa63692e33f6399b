#include "controllers/workloads/job/indexes.h"

#include "base/buf.h"
#include "base/int.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* The position of the first range that ends at or after `index`. */
static size_t seek(const struct indexes *set, int64_t index)
{
    size_t low = 0;

    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (set->ranges[middle].last < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void make_room(struct indexes *set)
{
    const struct index_range *old = set->ranges;

    if (set->count < set->capacity)
        return;
    set->capacity = 2 * set->capacity + 8;
    set->ranges = scratch_alloc(set->capacity * sizeof *old);
    if (old)
        memcpy(set->ranges, old, set->count * sizeof *old);
}

void indexes_add(struct indexes *set, int64_t first, int64_t last)
{
    size_t start = seek(set, first - 1), end = start;

    make_room(set);
    for (; end < set->count && set->ranges[end].first <= last + 1; end++) {
        first = int_min(first, set->ranges[end].first);
        last = int_max(last, set->ranges[end].last);
    }
    memmove(set->ranges + start + 1, set->ranges + end, (set->count - end) * sizeof *set->ranges);
    set->ranges[start] = (struct index_range){first, last};
    set->count = set->count + 1 - (end - start);
}

struct indexes indexes_parse(const char *text, int64_t limit)
{
    struct indexes set = {0};

    for (const char *range; (range = text_next(&text, ','));) {
        size_t len = strcspn(range, "-");
        int64_t first, last;

        if (text_to_int(scratch_strndup(range, len), &first) &&
            text_to_int(range[len] ? range + len + 1 : range, &last) && first <= last &&
            first < limit)
            indexes_add(&set, first, int_min(last, limit - 1));
    }
    return set;
}

const char *indexes_format(const struct indexes *set)
{
    AUTO_BUF struct buf out = {0};

    for (size_t i = 0; i < set->count; i++) {
        struct index_range range = set->ranges[i];

        buf_printf(&out, "%s%" PRId64, i ? "," : "", range.first);
        if (range.last > range.first)
            buf_printf(&out, "%c%" PRId64, range.last == range.first + 1 ? ',' : '-', range.last);
    }
    return buf_scratch(&out);
}

bool indexes_has(const struct indexes *set, int64_t index)
{
    return indexes_next_free(set, index) != index;
}

int64_t indexes_count_in(const struct indexes *set, int64_t first, int64_t last)
{
    int64_t count = 0;

    for (size_t i = seek(set, first); i < set->count && set->ranges[i].first <= last; i++)
        count += int_min(set->ranges[i].last, last) - int_max(set->ranges[i].first, first) + 1;
    return count;
}

int64_t indexes_count(const struct indexes *set)
{
    return indexes_count_in(set, 0, INT32_MAX);
}

int64_t indexes_next_free(const struct indexes *set, int64_t from)
{
    size_t at = seek(set, from);

    return at < set->count && set->ranges[at].first <= from ? set->ranges[at].last + 1 : from;
}
