/* A clone shares no key with its original, so encrypted Secrets pass to a key of its own. */
#pragma once

#include "tenant/state/snapshot.h"

enum {
    CLONE_KEY_SIZE = 32
};

struct clone_secrets {
    uint8_t old_key[CLONE_KEY_SIZE], new_key[CLONE_KEY_SIZE];
};

/* Call it first. Returns the content of the clone's OWN_KEY_FILE, or NULL. */
const char *clone_secrets_prepare(struct clone_secrets *keys,
                                  const struct snapshot_summary *snapshot, struct err *err);
bool clone_secrets_is_encrypted(const Etcd__KeyValue *kv);
/* Both replace the value with one in scratch memory. */
bool clone_secrets_decrypt(const struct clone_secrets *keys, Etcd__KeyValue *kv, struct err *err);
void clone_secrets_encrypt(const struct clone_secrets *keys, Etcd__KeyValue *kv);
