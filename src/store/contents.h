/* What can be told of a tenant's state from one pass over its entries, whose keys have no prefix.
 */
#pragma once

#include "base/json.h"
#include "store/clone.h"

#include <openssl/sha.h>

struct contents {
    struct arena *arena;
    size_t keys;
    struct clone clone;                   /* its `old_uid` is the tenant's identity */
    uint8_t digest[SHA256_DIGEST_LENGTH]; /* of what a restore writes */
    int64_t file_size;                    /* in the built-in store, at most */
    /* By key, the UID of each claim, volume and custom resource; "" if it is encrypted. */
    json_t *uids;
    const char *lost_claim; /* NAMESPACE/NAME of one in that phase, or NULL */
};

/* It lives in the current scratch memory. */
struct contents contents_new(void);
void contents_add(struct contents *contents, const Etcd__KeyValue *kv);
bool contents_equal(const struct contents *a, const struct contents *b);
/* Whether a restore writes this entry. */
bool contents_is_restored(const Etcd__KeyValue *kv);
