#include "controllers/lib/template.h"

#include "kube/object.h"
#include "reconcile/diff.h"

#include <inttypes.h>

#define FNV_OFFSET UINT32_C(2166136261)
#define FNV_PRIME UINT32_C(16777619)

static json_t *without_hash(const json_t *template)
{
    json_t *bare = js_pick(template, "metadata");

    js_set(bare, "spec", js_get(template, "spec"));
    obj_set_label(bare, TEMPLATE_HASH_LABEL, NULL);
    return bare;
}

bool template_equal(const json_t *a, const json_t *b)
{
    return diff_equal(without_hash(a), without_hash(b));
}

const char *template_hash(const char *bytes, int64_t collisions)
{
    uint32_t hash = FNV_OFFSET;

    for (const char *at = scratch_printf("%s%" PRId64, bytes, collisions); *at; at++)
        hash = (hash * FNV_PRIME) ^ (unsigned char)*at;

    char *text = scratch_printf("%" PRIu32, hash);
    for (char *at = text; *at; at++)
        *at = "456789bcdf"[*at - '0'];
    return text;
}

const char *template_name(const char *owner, size_t limit, const char *hash)
{
    return scratch_printf("%s-%s", text_cut(owner, limit), hash);
}
