#include "base/buf.h"
#include "base/int.h"
#include "inspect/why/inquiry.h"

#include <string.h>

enum {
    MAX_SUGGESTIONS = 3,
    MAX_EDITS = 3,
    SHORTEST_PART = 3,
};

/* 0 if it is not near; else the lower, the nearer. */
static int64_t distance(const char *word, const char *candidate)
{
    int64_t len = (int64_t)strlen(word), count = text_distance(word, candidate);

    if (count <= int_min(MAX_EDITS, (len + 2) / 4 + (len < 2)))
        return count;
    return len >= SHORTEST_PART && (strstr(candidate, word) || text_starts(word, candidate))
               ? MAX_EDITS + count
               : 0;
}

static int nearest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return int_compare(js_int(a, "distance"), js_int(b, "distance"));
}

const char *near_suggestion(const char *word, const json_t *candidates)
{
    AUTO_BUF struct buf out = {0};
    json_t *near = json_array();

    JS_EACH (candidate, candidates) {
        json_int_t far = distance(word, js_str(candidate, ""));

        if (far && !js_find(near, "name", js_str(candidate, "")))
            json_array_append(near, json_pack("{sO sI}", "name", candidate, "distance", far));
    }
    js_sort(near, nearest_first, NULL);
    JS_EACH (entry, near)
        if (entry_index < MAX_SUGGESTIONS)
            buf_printf(&out, "%s%s", entry_index ? " or " : "; did you mean ",
                       js_str(entry, "name"));
    return out.len ? scratch_printf("%s?", buf_str(&out)) : "";
}
