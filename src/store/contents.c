#include "store/contents.h"

#include "base/int.h"
#include "base/jsonscan.h"

#include <string.h>

#define CLAIMS "persistentvolumeclaims/"

enum {
    ROW_OVERHEAD = 64,
    DB_PAGE_SIZE = 4096,
};

struct contents contents_new(void)
{
    return (struct contents){.arena = scratch_arena(), .uids = json_object()};
}

/* The API server makes that one anew from the range of whichever host it finds itself on. */
bool contents_is_restored(const Etcd__KeyValue *kv)
{
    return bytes_compare(kv->key, bytes_of("servicecidrs/kubernetes")) != 0;
}

static void add_to_digest(struct contents *contents, const Etcd__KeyValue *kv)
{
    uint8_t parts[3][SHA256_DIGEST_LENGTH];

    memcpy(parts[0], contents->digest, sizeof contents->digest);
    SHA256(kv->key.data, kv->key.len, parts[1]);
    SHA256(kv->value.data, kv->value.len, parts[2]);
    SHA256((const uint8_t *)parts, sizeof parts, contents->digest);
}

static void add_uid(struct contents *contents, const Etcd__KeyValue *kv)
{
    const char *key = (const char *)bytes_copy(kv->key).data;
    /* A custom resource's key starts with its group, which has a dot. */
    bool is_custom = key[strcspn(key, "./")] == '.';

    if (!is_custom && !text_starts(key, "persistentvolume"))
        return;

    const char *uid =
        is_custom
            ? scan_str((struct span){(const char *)kv->value.data, kv->value.len}, "metadata.uid")
            : clone_stored_uid(kv->value);
    bool is_lost = text_starts(key, CLAIMS) && clone_is_lost_claim(kv->value);
    SCRATCH_IN(contents->arena);
    json_object_set(contents->uids, key, js_string(uid));
    if (is_lost)
        contents->lost_claim = scratch_strdup(key + strlen(CLAIMS));
}

void contents_add(struct contents *contents, const Etcd__KeyValue *kv)
{
    /* The key is in an index too, and a row may leave the rest of its page empty. */
    int64_t row = (int64_t)(kv->value.len + 2 * kv->key.len + ROW_OVERHEAD);

    contents->keys++;
    contents->file_size += row + int_min(row, DB_PAGE_SIZE) + row / 256;
    clone_learn(&contents->clone, kv);
    add_uid(contents, kv);
    if (contents_is_restored(kv))
        add_to_digest(contents, kv);
}

bool contents_equal(const struct contents *a, const struct contents *b)
{
    return memcmp(a->digest, b->digest, sizeof a->digest) == 0;
}
