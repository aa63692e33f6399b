/* scripts/charts has the same rule for the charts' schemas. */
#include "spec/sizes.h"

#include "kube/quantity.h"

#include <string.h>

#define MAPS                                                                                       \
    "pod.resources.requests pod.resources.limits quota.hard limitRange.defaultRequest "            \
    "limitRange.default limitRange.max"
#define LEAST "1M"
#define LEAST_FOR_STATE "10M"

static bool counts_bytes(const char *resource)
{
    return !text_starts(resource, "count/") &&
           (text_ends(resource, "memory") || text_ends(resource, "storage") ||
            strstr(resource, "hugepages-"));
}

static bool check_amount(const char *key, const json_t *before, const json_t *amount,
                         const char *least, struct err *err)
{
    const char *text = quantity_text(amount);
    int64_t millis = quantity_millis(text);

    if (!millis || json_equal(before, amount))
        return true;
    if (strchr("mun", text[strlen(text) - 1]))
        return err_set(err, ERR_INVALID,
                       "%s is %s, which counts fractions of a byte; did you mean %.*sMi?", key,
                       text, (int)strlen(text) - 1, text);
    return millis >= quantity_millis(least) ||
           err_set(err, ERR_INVALID,
                   "%s is %s, which is less than %s bytes; write it with a unit such as Mi or Gi",
                   key, text, least);
}

bool sizes_check(const json_t *before, const json_t *settings, struct err *err)
{
    const char *maps = MAPS;

    for (const char *map; (map = text_next(&maps, ' '));)
        JS_EACH_KEY (resource, amount, js_get(settings, map))
            if (counts_bytes(resource) &&
                !check_amount(scratch_printf("%s.%s", map, resource),
                              json_object_get(js_get(before, map), resource), amount, LEAST, err))
                return false;
    return check_amount("storage.size", js_get(before, "storage.size"),
                        js_get(settings, "storage.size"), LEAST_FOR_STATE, err);
}
