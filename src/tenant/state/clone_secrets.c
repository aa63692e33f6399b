/* The API server stores a prefix, a nonce, and NaCl's secretbox of the object. */
#include "tenant/state/clone_secrets.h"

#include "base/digest.h"
#include "proc/shared_library.h"

#include <sodium.h>
#include <string.h>

enum {
    NONCE_AT = sizeof OWN_KEY_PREFIX - 1,
    BOX_AT = NONCE_AT + crypto_secretbox_NONCEBYTES,
    OVERHEAD = BOX_AT + crypto_secretbox_MACBYTES,
};

/* Loaded on demand. `ldd` does not show it, so scripts/image and scripts/deb name it. */
static struct {
    SHARED_POINTER(sodium_init)
    SHARED_POINTER(crypto_secretbox_easy)
    SHARED_POINTER(crypto_secretbox_open_easy)
} sodium;

static bool load_sodium(struct err *err)
{
    static const struct shared_function functions[] = {
        SHARED_FUNCTION(sodium, sodium_init),
        SHARED_FUNCTION(sodium, crypto_secretbox_easy),
        SHARED_FUNCTION(sodium, crypto_secretbox_open_easy),
    };

    return shared_library_load("libsodium.so.23", functions, COUNT(functions), err) &&
           (sodium.sodium_init() >= 0 || err_set(err, ERR_FAILED, "libsodium cannot start"));
}

const char *clone_secrets_prepare(struct clone_secrets *keys,
                                  const struct snapshot_summary *snapshot, struct err *err)
{
    const char *file =
        text_unbase64(js_str(json_object_get(snapshot->key_files, OWN_KEY_FILE), ""), NULL);
    size_t len = 0;
    const char *key = file ? text_unbase64(file, &len) : NULL;

    if (!key || len != CLONE_KEY_SIZE)
        return err_null(err, ERR_INVALID,
                        "the snapshot's " SNAPSHOT_PKI OWN_KEY_FILE " is damaged");
    if (!load_sodium(err))
        return NULL;
    memcpy(keys->old_key, key, CLONE_KEY_SIZE);
    random_bytes(keys->new_key, CLONE_KEY_SIZE);
    return text_base64(keys->new_key, CLONE_KEY_SIZE);
}

bool clone_secrets_is_encrypted(const Etcd__KeyValue *kv)
{
    return kv->value.len >= NONCE_AT && !memcmp(kv->value.data, OWN_KEY_PREFIX, NONCE_AT);
}

bool clone_secrets_decrypt(const struct clone_secrets *keys, Etcd__KeyValue *kv, struct err *err)
{
    const bytes_t stored = kv->value;
    uint8_t *plain = scratch_alloc(stored.len);

    if (stored.len < OVERHEAD ||
        sodium.crypto_secretbox_open_easy(plain, stored.data + BOX_AT, stored.len - BOX_AT,
                                          stored.data + NONCE_AT, keys->old_key))
        return err_set(err, ERR_INVALID, "the snapshot's " OWN_KEY_FILE " does not decrypt %s",
                       (const char *)bytes_copy(kv->key).data);
    kv->value = (bytes_t){stored.len - OVERHEAD, plain};
    return true;
}

void clone_secrets_encrypt(const struct clone_secrets *keys, Etcd__KeyValue *kv)
{
    uint8_t *stored = scratch_alloc(kv->value.len + OVERHEAD);

    memcpy(stored, OWN_KEY_PREFIX, NONCE_AT);
    random_bytes(stored + NONCE_AT, crypto_secretbox_NONCEBYTES);
    sodium.crypto_secretbox_easy(stored + BOX_AT, kv->value.data, kv->value.len, stored + NONCE_AT,
                                 keys->new_key);
    kv->value = (bytes_t){kv->value.len + OVERHEAD, stored};
}
