#include "node/resources/threshold.h"

#include "kube/quantity.h"
#include "node/resources/machine_stats.h"

#include <string.h>

#define SIGNALS                                                                                    \
    "memory.available nodefs.available nodefs.inodesFree imagefs.available imagefs.inodesFree "    \
    "pid.available"

/* -1 if it is malformed. */
static int64_t level_of(const char *text, int64_t capacity)
{
    const __int128 whole = (__int128)100 * QUANTITY_UNIT;
    bool is_share = text_ends(text, "%");
    struct quantity amount;

    if (!quantity_parse(scratch_strndup(text, strlen(text) - is_share), &amount) ||
        amount.nanos < 0 || amount.nanos > (is_share ? whole : (__int128)INT64_MAX * QUANTITY_UNIT))
        return -1;
    return (int64_t)(is_share ? amount.nanos * capacity / whole : amount.nanos / QUANTITY_UNIT);
}

json_t *thresholds_parse(const char *text)
{
    const char *rest = text_replace(text, " ", "");
    json_t *thresholds = json_object();

    for (const char *item; (item = text_next(&rest, ','));) {
        const char *level = strchr(item, '<');
        const char *signal = level ? scratch_strndup(item, level - item) : "";

        if (!*signal || !text_among(signal, SIGNALS) || level_of(level + 1, 0) < 0)
            return NULL;
        json_object_set(thresholds, signal, js_string(level + 1));
    }
    return thresholds;
}

int64_t threshold_level(const json_t *thresholds, const json_t *stats, const char *signal)
{
    const json_t *level = json_object_get(thresholds, signal);

    return level ? level_of(js_str(level, ""), machine_stats_signal(stats, signal, "capacity")) : 0;
}
