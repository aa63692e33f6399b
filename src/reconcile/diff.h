/* Comparison by meaning. Key order, `null` against absent, an empty list or map against none, the
 * order of conditions and the spelling of a quantity make no difference. 0, false, "" and an empty
 * struct such as `emptyDir: {}` do differ from absent. */
#pragma once

#include "base/json.h"

struct difference {
    const struct position *at;
    const json_t *have, *want; /* NULL where absent */
    bool nested;               /* inside a larger one that was visited already */
};

/* Such as "spec.containers[app].image". */
const char *difference_path(const struct difference *difference);
/* The same for every object: "spec.containers[].image". */
const char *difference_field(const struct difference *difference);
/* Whether it is an entry of a map whose keys users choose, such as a label. */
bool difference_in_map(const struct difference *difference);

/* True ignores the difference. */
typedef bool diff_visitor(void *arg, const struct difference *difference);

/* `want`, with `have`'s value wherever the two agree or the visitor says so; `have` itself if that
 * is everywhere. `path` is where the two stand in their objects. `visit` may be NULL. */
const json_t *diff_settle(const json_t *have, const json_t *want, const char *path,
                          diff_visitor *visit, void *arg);
bool diff_equal(const json_t *a, const json_t *b);

/* The RFC 7386 patch from `have` to what `diff_settle` returned. */
json_t *diff_merge_patch(const json_t *have, const json_t *settled);
