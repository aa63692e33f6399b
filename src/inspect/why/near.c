#include "base/buf.h"
#include "base/int.h"
#include "inspect/why/inquiry.h"

#include <string.h>

enum {
    MAX_WORD = 253,
    MAX_SUGGESTIONS = 3,
    MAX_EDITS = 3,
    SHORTEST_PART = 3,
};

/* Letters added, dropped, replaced, or swapped with their neighbour. */
static int64_t edits(const char *a, const char *b)
{
    size_t width = strnlen(a, MAX_WORD), height = strnlen(b, MAX_WORD);
    int64_t rows[3][MAX_WORD + 1] = {0};

    for (size_t j = 0; j <= height; j++) {
        int64_t *row = rows[j % 3];
        const int64_t *above = rows[(j + 2) % 3], *second_above = rows[(j + 1) % 3];

        for (size_t i = 0; i <= width; i++) {
            row[i] = !i || !j ? (int64_t)(i + j)
                              : int_min(int_min(above[i], row[i - 1]) + 1,
                                        above[i - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[i] = int_min(row[i], second_above[i - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

/* 0 if it is not near; else the lower, the nearer. */
static int64_t distance(const char *word, const char *candidate)
{
    int64_t len = (int64_t)strlen(word), count = edits(word, candidate);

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
