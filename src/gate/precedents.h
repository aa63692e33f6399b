/* The requests that the API server has allowed, by credential. The least recently used go first. */
#pragma once

#include "base/map.h"
#include "gate/changes.h"
#include "gate/credential.h"
#include "gate/request_info.h"

#include <sys/queue.h>

enum {
    PRECEDENT_MAX_BODY = 512 << 10
};

struct precedent {
    TAILQ_ENTRY(precedent) link;
    const char *key;
    int64_t asked_at; /* monotonic */
    /* What is repeated of the reply. */
    int status;
    struct buf headers, body;
};

struct precedents {
    struct map by_key;
    TAILQ_HEAD(, precedent) by_use;
    size_t bytes;
};

void precedents_start(struct precedents *precedents);
void precedents_clear(struct precedents *precedents);

/* In scratch memory. */
const char *precedent_key(const struct credential *credential, const struct request_info *info,
                          const struct message *request);
/* Lent until the next change. It may no longer be in force. */
struct precedent *precedents_find(struct precedents *precedents, const char *key);
/* `body` may be NULL, and is taken over. */
void precedents_add(struct precedents *precedents, const char *key, int64_t asked_at,
                    const struct message *reply, struct buf *body);
void precedents_remove(struct precedents *precedents, const char *key);

/* A precedent is in force if it was asked from this time on: when the last change that bears on it
 * had surely reached the API server's caches. */
int64_t precedent_earliest(const struct changes *changes, const struct credential *credential,
                           const struct request_info *info);
