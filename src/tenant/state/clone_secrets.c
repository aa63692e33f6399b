/* The API server stores a prefix, a nonce, and NaCl's secretbox of the object. */
#include "tenant/state/clone_secrets.h"

#include "base/digest.h"

#include <sodium.h>
#include <string.h>

enum {
    NONCE_AT = sizeof OWN_KEY_PREFIX - 1,
    BOX_AT = NONCE_AT + crypto_secretbox_NONCEBYTES,
    OVERHEAD = BOX_AT + crypto_secretbox_MACBYTES,
};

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
    if (sodium_init() < 0)
        return err_null(err, ERR_FAILED, "libsodium cannot start");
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
        crypto_secretbox_open_easy(plain, stored.data + BOX_AT, stored.len - BOX_AT,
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
    crypto_secretbox_easy(stored + BOX_AT, kv->value.data, kv->value.len, stored + NONCE_AT,
                          keys->new_key);
    kv->value = (bytes_t){kv->value.len + OVERHEAD, stored};
}
