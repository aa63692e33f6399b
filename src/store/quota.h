/* Keeps the store within its quota and its disk.
 *
 * The quota counts the newest version of each key. Past it, or on a nearly full disk, a margin is
 * left for what deleting and starting need: updates that add little, and the API server's own
 * objects. History has an allowance of its own, and is compacted early to keep to it. */
#pragma once

#include "net/grpc.h"
#include "store/db.h"

/* `prefix` is the API server's --etcd-prefix, and is copied. */
void quota_set(struct db *db, int64_t bytes, const char *prefix);
/* In a transaction. Whether `key` may be given a value of that length. */
bool quota_allows(struct db *db, bytes_t key, size_t value_len, struct grpc_status *status);

bool quota_needs_compaction(const struct db *db);
/* In a transaction. Drops the older part of the history. */
void quota_compact(struct db *db);
