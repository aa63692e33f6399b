/* What sets a clone's state apart from its original's. Keys here have no prefix. */
#pragma once

#include "store/keys.h"
#include "store/snapshot.pb-c.h"

enum {
    UID_LEN = 36
};

/* In the API server's encryption configuration, and so at the start of each value. */
#define OWN_KEY_NAME "sublet"
#define OWN_KEY_PREFIX "k8s:enc:secretbox:v1:" OWN_KEY_NAME ":"
/* Among the tenant's keys. */
#define OWN_KEY_FILE "secrets.key"

/* A tenant's identity is the UID of its kube-system namespace. */
struct clone {
    char old_uid[UID_LEN + 1], new_uid[UID_LEN + 1];
    bool needs_own_key; /* some value is encrypted with the key that sublet made */
};

/* Of an object of a built-in kind, in scratch memory; "" if it is encrypted. */
const char *clone_stored_uid(bytes_t value);
/* For the value of a PersistentVolumeClaim. */
bool clone_is_lost_claim(bytes_t value);
/* Show it every entry first. `old_uid` stays empty if the identity is missing or encrypted. */
void clone_learn(struct clone *clone, const Etcd__KeyValue *kv);
/* Changes the value, in place or into scratch memory. False if the clone does without the entry. */
bool clone_adapt(const struct clone *clone, Etcd__KeyValue *kv);
