#include "store/keys.h"

#include "base/arena.h"

#include <string.h>

const struct key_range all_keys = {{1, (uint8_t *)""}, {1, (uint8_t *)""}};

bytes_t bytes_of(const char *text)
{
    return (bytes_t){strlen(text), (uint8_t *)text};
}

bytes_t bytes_copy(bytes_t bytes)
{
    return (bytes_t){bytes.len, (uint8_t *)scratch_strndup((const char *)bytes.data, bytes.len)};
}

int bytes_compare(bytes_t a, bytes_t b)
{
    size_t shared = a.len < b.len ? a.len : b.len;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;

    return order ? order : (a.len > b.len) - (a.len < b.len);
}

bool range_holds(struct key_range range, bytes_t key)
{
    int order = bytes_compare(key, range.key);

    if (!range.end.len)
        return order == 0;
    return order >= 0 &&
           (bytes_compare(range.end, all_keys.end) == 0 || bytes_compare(key, range.end) < 0);
}
