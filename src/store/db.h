/* The store's file: a log of every version of every key since the last compaction, and leases.
 *
 * One thread at a time may use it, and it waits for the disk. Failures are sticky (see sql.h):
 * work goes on with empty results, and `db_finish` reports. Results are in scratch memory. */
#pragma once

#include "store/etcd.pb-c.h"
#include "store/sql.h"

#include <sys/queue.h>

/* A row's id is its revision, then its place within that revision. */
enum {
    DB_PLACE_BITS = 20
};
#define DB_MAX_REVISION ((INT64_MAX >> DB_PLACE_BITS) - 1)

struct db_state {
    int64_t revision;
    int64_t compacted;   /* older revisions cannot be read */
    int64_t swept;       /* rows up to this id have given up what they replaced */
    int64_t next_expiry; /* of any lease, or 0 */
    int64_t stored;      /* about how many bytes all rows take */
    int64_t live;        /* likewise the newest version of each key that exists */
};

/* While it is in the database's list, the rows of that revision outlast compaction. */
struct db_pin {
    LIST_ENTRY(db_pin) entry;
    int64_t revision;
};

/* See quota.h. */
struct db_quota {
    int64_t bytes; /* 0 is none */
    char *prefix;  /* of the API server's keys, or NULL */
    int64_t live_at_start, live_with_room;
    bool is_reached;
};

struct db {
    struct sql sql;
    struct db_state now, committed;
    int64_t place;   /* rows in the open revision */
    bool lacks_room; /* when the transaction began */
    LIST_HEAD(, db_pin) pins;
    struct db_quota quota;
};

/* db_file.c */

/* Makes an empty database. It appears whole or not at all. */
bool db_create(const char *path, struct err *err);
/* Checks the whole file, or only its header if it `is_verified` already. One that is damaged or
 * from a newer sublet is refused, and not changed. */
bool db_open(struct db *db, const char *path, bool is_verified, struct err *err);
void db_close(struct db *db);
int64_t db_size(struct db *db);
int64_t db_free_disk(const struct db *db);
/* Whether the disk is down to the room that deletions and compaction need to free any. */
bool db_lacks_room(const struct db *db);
/* Returns some free pages to the file system, outside a transaction. False once none are left. */
bool db_shrink(struct db *db);
/* Takes the disk space for pages that are only in the write-ahead log so far. Should the disk fill,
 * the log can then still be emptied. */
void db_claim_space(struct db *db);
/* Moves the write-ahead log into the file and empties it, unless a snapshot is reading it. */
void db_checkpoint(struct db *db);

/* db.c */

void db_begin(struct db *db);
/* Commits durably if a transaction is open. After any failure since the last call it rolls back
 * instead, and the error is of kind ERR_RETRY if the disk is full. */
bool db_finish(struct db *db, struct err *err);
/* Reads `now` from the file. */
void db_load_state(struct db *db);
/* Fails if a row no longer matches its checksum. */
void db_verify_rows(struct db *db);

struct db_query {
    struct key_range range;
    int64_t revision; /* 0 is the newest */
    int64_t limit;    /* negative is none */
    size_t budget;    /* the page ends once it holds about this many bytes; 0 is none */
    bool keys_only;
    bool measures;      /* fills in `unread_bytes` */
    bool stop_at_limit; /* or at the budget; leaves `count` short */
};

struct db_page {
    Etcd__KeyValue **kvs;
    size_t len;
    int64_t count; /* ignores the limit */
    size_t bytes;
    size_t unread_bytes; /* what the keys that the budget cut off would add to a RangeResponse */
};

struct db_page db_range(struct db *db, const struct db_query *query);
/* The newest version, or NULL if the key is absent. */
Etcd__KeyValue *db_get(struct db *db, bytes_t key, bool with_value);

/* What a row counts for in `stored` and `live`. */
int64_t db_row_size(bytes_t key, size_t value_len);
/* That of the key's newest version, or 0 if the key is absent. */
int64_t db_live_size(struct db *db, bytes_t key);

/* Changes share one new revision until `db_end_revision`. */
void db_put(struct db *db, bytes_t key, bytes_t value, int64_t lease);
void db_delete(struct db *db, bytes_t key);
void db_end_revision(struct db *db);
/* For a restore: an empty database moves on to `revision`, with no history before it. */
void db_skip_to(struct db *db, int64_t revision);
/* For a restore: adds a key with the revisions that it had. */
void db_import(struct db *db, const Etcd__KeyValue *kv);

struct db_history {
    Etcd__Event **events;
    size_t len;
    int64_t from, through; /* the revisions that were looked at */
};

/* Whole revisions from `from` on, which must not be compacted, until about `budget` bytes. */
struct db_history db_history(struct db *db, struct key_range range, int64_t from, size_t budget);

/* Takes effect at once; `db_sweep` frees the rows. */
void db_compact(struct db *db, int64_t revision);
/* The first revision whose compaction would free `bytes`, or else the newest. */
int64_t db_revision_freeing(struct db *db, int64_t bytes);
/* Neither holds while a pin keeps compacted rows. */
bool db_is_swept(const struct db *db);
bool db_needs_sweep(const struct db *db);
/* One slice of the work. */
void db_sweep(struct db *db);

void db_lease_add(struct db *db, int64_t id, int64_t expiry);
/* 0 if there is no such lease. */
int64_t db_lease_expiry(struct db *db, int64_t id);
/* Deletes its keys, in a revision of their own. */
void db_lease_revoke(struct db *db, int64_t id);
/* Revokes some of the leases that are due. */
void db_lease_expire(struct db *db, int64_t now);
