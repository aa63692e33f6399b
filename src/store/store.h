/* The etcd calls that kube-apiserver makes, served on a Unix socket from one SQLite file. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

struct db_history;
struct store_swap;

/* Makes the file if it is absent, and checks all of it unless the caller just has: keep this off
 * the loop. The caller sees to it that nobody else serves the file. */
struct store *store_open(const char *path, bool is_verified, struct err *err);
/* Before it listens. See quota.h; 0 bytes is no quota. */
void store_set_quota(struct store *store, int64_t bytes, const char *prefix);
/* For --etcd-servers=unix://PATH. Quiet watches hear of progress every `progress_interval`, or with
 * 0 at the default rate. */
bool store_listen(struct store *store, const char *socket_path, int64_t progress_interval,
                  struct err *err);
/* Waits for the writes in flight. Stop the API server first. */
void store_close(struct store *store);

/* For while the API server is stopped: gives back the thread and the caches, and sets no timer. The
 * next request undoes it, and leases that fell due meanwhile expire then. Takes NULL. */
void store_release(struct store *store);

/* The newest revision that any client can know of. */
int64_t store_revision(const struct store *store);
/* Calls `on_commit`, unless it is NULL, before any client hears of a commit. `history` may stop
 * short of `store_revision`. */
void store_follow(struct store *store,
                  void (*on_commit)(void *arg, const struct db_history *history), void *arg);

/* Replaces a key's value, if its newest version is that of
 * `revision`. Once that is durable, `done` gets the new revision, or else 0. With `compacts` it
 * also compacts, as nobody else does while the API server is stopped. */
struct store_swap *store_swap(struct store *store, const char *key, int64_t revision,
                              const struct buf *value, bool compacts,
                              void (*done)(void *arg, int64_t revision), void *arg);
/* Its `done` will not be called. Takes NULL. */
void store_swap_abandon(struct store_swap *swap);
