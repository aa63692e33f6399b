#include "store/db.h"

#include "base/arena.h"
#include "base/int.h"
#include "net/grpc.h"

#include <endian.h>
#include <zlib.h>

/* How much of a long task is done before other requests get their turn. */
enum {
    HISTORY_SLICE = 20000,
    SWEEP_SLICE = 1024,
    EXPIRY_SLICE = 16,
};

#define ROW_COLUMNS "id, key, created, version, lease, replaces, checksum"
/* As `db_row_size`. SQLite knows a length without reading the bytes. */
#define ROW_SIZE "(2 * length(key) + length(value) + 64)"
/* What the rows after id ?1, up to ?2, have made obsolete. */
#define OBSOLETE_ROWS                                                                              \
    "log WHERE id IN (SELECT replaces FROM log WHERE id > ?1 AND id <= ?2"                         \
    " UNION ALL SELECT id FROM log WHERE id > ?1 AND id <= ?2 AND version = 0)"

struct row {
    Etcd__KeyValue kv;
    int64_t id, replaces, checksum;
};

static int64_t first_id(int64_t revision)
{
    return revision << DB_PLACE_BITS;
}

static int64_t revision_of(int64_t id)
{
    return id >> DB_PLACE_BITS;
}

/* The key is in an index too. */
int64_t db_row_size(bytes_t key, size_t value_len)
{
    return (int64_t)(2 * key.len + value_len + 64);
}

static int64_t size_of_row(struct db *db, int64_t id)
{
    return id ? sql_run(&db->sql, "SELECT " ROW_SIZE " FROM log WHERE id = ?", "i", id) : 0;
}

/* SQLite checks the shape of its trees, and not what they hold. */
static int64_t checksum(const struct row *row)
{
    const Etcd__KeyValue *kv = &row->kv;
    uint64_t numbers[] = {htobe64(row->id), htobe64(row->replaces), htobe64(kv->create_revision),
                          htobe64(kv->version), htobe64(kv->lease)};
    uLong sum = crc32_z(0, (const Bytef *)numbers, sizeof numbers);

    sum = crc32_z(sum, kv->key.data, kv->key.len);
    return (int64_t)(kv->value.len ? crc32_z(sum, kv->value.data, kv->value.len) : sum);
}

/* Its bytes are SQLite's, until the next row. */
static struct row current_row(struct db *db, sqlite3_stmt *query, bool with_value)
{
    struct row row = {ETCD__KEY_VALUE__INIT, .id = sqlite3_column_int64(query, 0)};

    row.kv.mod_revision = revision_of(row.id);
    row.kv.key = sql_bytes(query, 1);
    row.kv.create_revision = sqlite3_column_int64(query, 2);
    row.kv.version = sqlite3_column_int64(query, 3);
    row.kv.lease = sqlite3_column_int64(query, 4);
    row.replaces = sqlite3_column_int64(query, 5);
    row.checksum = sqlite3_column_int64(query, 6);
    if (with_value) {
        row.kv.value = sql_bytes(query, 7);
        if (row.checksum != checksum(&row))
            sql_fail(&db->sql, SQLITE_CORRUPT, "a row does not match its checksum");
    }
    return row;
}

static struct row *read_row(struct db *db, int64_t id, bool with_value)
{
    AUTO_QUERY sqlite3_stmt *query =
        sql_query(&db->sql,
                  with_value ? "SELECT " ROW_COLUMNS ", value FROM log WHERE id = ?"
                             : "SELECT " ROW_COLUMNS " FROM log WHERE id = ?",
                  "i", id);
    struct row *row = scratch_alloc(sizeof *row);

    etcd__key_value__init(&row->kv);
    if (!sql_next(&db->sql, query)) {
        sql_fail(&db->sql, SQLITE_CORRUPT, "a row is missing");
        return row;
    }
    *row = current_row(db, query, with_value);
    row->kv.key = bytes_copy(row->kv.key);
    row->kv.value = bytes_copy(row->kv.value);
    return row;
}

void db_verify_rows(struct db *db)
{
    AUTO_QUERY sqlite3_stmt *query =
        sql_query(&db->sql, "SELECT " ROW_COLUMNS ", value FROM log", "");

    while (sql_next(&db->sql, query))
        current_row(db, query, true);
}

static void load_next_expiry(struct db *db)
{
    db->now.next_expiry = sql_run(&db->sql, "SELECT min(expiry) FROM leases", "");
}

/* The newest row is never swept, so the revision needs no record of its own. */
void db_load_state(struct db *db)
{
    AUTO_QUERY sqlite3_stmt *query = sql_query(
        &db->sql, "SELECT revision, swept, (SELECT max(id) FROM log) FROM compaction", "");

    if (!sql_next(&db->sql, query)) {
        sql_fail(&db->sql, SQLITE_CORRUPT, "the compaction record is missing");
        return;
    }
    db->now.compacted = sqlite3_column_int64(query, 0);
    db->now.swept = sqlite3_column_int64(query, 1);
    db->now.revision = revision_of(sqlite3_column_int64(query, 2));
    if (db->now.compacted < 0 || db->now.compacted > DB_MAX_REVISION)
        sql_fail(&db->sql, SQLITE_CORRUPT, "the compaction record is out of range");
    if (db->now.revision < db->now.compacted)
        db->now.revision = db->now.compacted;
    if (db->now.revision < 1)
        db->now.revision = 1;
    load_next_expiry(db);
    db->now.stored = sql_run(&db->sql, "SELECT sum" ROW_SIZE " FROM log", "");
    db->now.live = sql_run(&db->sql,
                           "SELECT sum" ROW_SIZE " FROM log AS mine WHERE version AND id ="
                           " (SELECT max(id) FROM log WHERE key = mine.key)",
                           "");
    db->committed = db->now;
}

void db_begin(struct db *db)
{
    db->lacks_room = db_lacks_room(db);
    if (!db->lacks_room)
        db->quota.live_with_room = db->now.live;
    sql_run(&db->sql, "BEGIN", "");
}

bool db_finish(struct db *db, struct err *err)
{
    db->place = 0;
    if (!sqlite3_get_autocommit(db->sql.handle))
        sql_run(&db->sql, "COMMIT", "");
    if (!db->sql.code) {
        db->committed = db->now;
        return true;
    }
    err_set(err, db->sql.code == SQLITE_FULL ? ERR_RETRY : ERR_FAILED, "%s", db->sql.failure);
    sql_recover(&db->sql);
    db->now = db->committed;
    return false;
}

/* Makes room for one more pointer in a scratch list of `len`. */
static void *grown(void *list, size_t len)
{
    if (len & (len - 1))
        return list;

    void **larger = scratch_alloc((len ? 2 * len : 1) * sizeof(void *));
    for (size_t i = 0; i < len; i++)
        larger[i] = ((void **)list)[i];
    return larger;
}

/* The id of the key's version at `revision`, or 0 if it was absent. */
static int64_t find(struct db *db, bytes_t key, int64_t revision)
{
    return sql_run(&db->sql,
                   "SELECT iif(version, id, 0) FROM log INDEXED BY log_by_key"
                   " WHERE key = ? AND id < ? ORDER BY id DESC LIMIT 1",
                   "bi", key, first_id(revision + 1));
}

int64_t db_live_size(struct db *db, bytes_t key)
{
    return size_of_row(db, find(db, key, db->now.revision));
}

static size_t size_in_reply(struct db *db, int64_t id, bool with_value)
{
    SCRATCH;
    Etcd__KeyValue *kv = &read_row(db, id, false)->kv;
    Etcd__RangeResponse reply = ETCD__RANGE_RESPONSE__INIT;

    if (with_value)
        kv->value.len = int_max(size_of_row(db, id) - db_row_size(kv->key, 0), 0);
    reply.kvs = &kv;
    reply.n_kvs = 1;
    return etcd__range_response__get_packed_size(&reply);
}

static bool is_over_budget(const struct db_query *query, const struct db_page *page)
{
    return query->budget && page->bytes >= query->budget;
}

static void add_to_page(struct db *db, const struct db_query *query, int64_t id,
                        struct db_page *page)
{
    bool is_asked_for = query->limit < 0 || page->count < query->limit;

    if (is_asked_for && !is_over_budget(query, page)) {
        struct row *row = read_row(db, id, !query->keys_only);

        page->kvs = grown(page->kvs, page->len);
        page->kvs[page->len++] = &row->kv;
        page->bytes += sizeof *row + row->kv.key.len + row->kv.value.len;
    } else if (is_asked_for && query->measures) {
        page->unread_bytes += size_in_reply(db, id, !query->keys_only);
    }
    page->count++;
}

struct db_page db_range(struct db *db, const struct db_query *query)
{
    int64_t revision = query->revision > 0 ? query->revision : db->now.revision;
    struct db_page page = {0};

    if (!query->range.end.len) {
        int64_t id = find(db, query->range.key, revision);

        if (id)
            add_to_page(db, query, id, &page);
        return page;
    }

    /* Beside max(), SQLite takes a bare column from the row that holds the maximum. */
    AUTO_QUERY sqlite3_stmt *keys =
        sql_query(&db->sql,
                  "SELECT key, max(id), version FROM log INDEXED BY log_by_key"
                  " WHERE key >= ? AND id < ? GROUP BY key ORDER BY key",
                  "bi", query->range.key, first_id(revision + 1));
    while (
        !(query->stop_at_limit && (page.count == query->limit || is_over_budget(query, &page))) &&
        sql_next(&db->sql, keys) && range_holds(query->range, sql_bytes(keys, 0)))
        if (sqlite3_column_int64(keys, 2))
            add_to_page(db, query, sqlite3_column_int64(keys, 1), &page);
    return page;
}

Etcd__KeyValue *db_get(struct db *db, bytes_t key, bool with_value)
{
    int64_t id = find(db, key, db->now.revision);

    return id ? &read_row(db, id, with_value)->kv : NULL;
}

static void insert(struct db *db, const struct row *row)
{
    const Etcd__KeyValue *kv = &row->kv;
    int64_t size = db_row_size(kv->key, kv->value.len);

    db->now.stored += size;
    db->now.live += (kv->version ? size : 0) - size_of_row(db, row->replaces);
    sql_run(&db->sql, "INSERT INTO log (" ROW_COLUMNS ", value) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            "ibiiiiib", row->id, kv->key, kv->create_revision, kv->version, kv->lease,
            row->replaces, checksum(row), kv->value);
}

static struct row next_row(struct db *db, bytes_t key)
{
    struct row row = {.kv.key = key, .replaces = find(db, key, db->now.revision)};

    if (db->place >> DB_PLACE_BITS || db->now.revision >= DB_MAX_REVISION)
        sql_fail(&db->sql, SQLITE_TOOBIG,
                 "too many changes in one revision, or too many revisions");
    else if (!db->place)
        db->now.revision++;
    row.id = first_id(db->now.revision) | db->place++;
    return row;
}

void db_put(struct db *db, bytes_t key, bytes_t value, int64_t lease)
{
    struct row row = next_row(db, key);
    const Etcd__KeyValue *before = row.replaces ? &read_row(db, row.replaces, false)->kv : NULL;

    row.kv.create_revision = before ? before->create_revision : db->now.revision;
    row.kv.version = before ? before->version + 1 : 1;
    row.kv.value = value;
    row.kv.lease = lease;
    insert(db, &row);
}

void db_delete(struct db *db, bytes_t key)
{
    struct row row = next_row(db, key);

    insert(db, &row);
}

void db_end_revision(struct db *db)
{
    db->place = 0;
}

void db_import(struct db *db, const Etcd__KeyValue *kv)
{
    int64_t first = first_id(kv->mod_revision);
    int64_t last = sql_run(&db->sql, "SELECT max(id) FROM log WHERE id >= ? AND id < ?", "ii",
                           first, first_id(kv->mod_revision + 1));

    insert(db, &(struct row){.kv = *kv, .id = last ? last + 1 : first});
}

/* Returns about how many bytes the event holds. */
static size_t add_event(struct db *db, int64_t id, struct db_history *history)
{
    Etcd__Event *event = grpc_message(&etcd__event__descriptor);
    struct row *row = read_row(db, id, true);

    event->type = row->kv.version ? ETCD__EVENT__TYPE__PUT : ETCD__EVENT__TYPE__DELETE;
    event->kv = &row->kv;
    event->prev_kv = row->replaces ? &read_row(db, row->replaces, true)->kv : NULL;
    history->events = grown(history->events, history->len);
    history->events[history->len++] = event;
    return 2 * (sizeof *row + row->kv.key.len) + row->kv.value.len +
           (event->prev_kv ? event->prev_kv->value.len : 0);
}

struct db_history db_history(struct db *db, struct key_range range, int64_t from, size_t budget)
{
    AUTO_QUERY sqlite3_stmt *rows = sql_query(
        &db->sql, "SELECT id, key FROM log WHERE id >= ? ORDER BY id", "i", first_id(from));
    struct db_history history = {.from = from, .through = db->now.revision};
    int64_t revision = from;

    for (size_t bytes = 0, seen = 0; sql_next(&db->sql, rows); seen++) {
        int64_t id = sqlite3_column_int64(rows, 0);

        if (revision_of(id) != revision && (bytes >= budget || seen >= HISTORY_SLICE)) {
            history.through = revision;
            break;
        }
        revision = revision_of(id);
        if (range_holds(range, sql_bytes(rows, 1)))
            bytes += add_event(db, id, &history);
    }
    return history;
}

static void save_compaction(struct db *db)
{
    sql_run(&db->sql, "UPDATE compaction SET revision = ?, swept = ?", "ii", db->now.compacted,
            db->now.swept);
}

void db_compact(struct db *db, int64_t revision)
{
    db->now.compacted = revision;
    save_compaction(db);
}

void db_skip_to(struct db *db, int64_t revision)
{
    db->now.revision = revision;
    db->now.swept = first_id(revision) - 1;
    db_compact(db, revision);
}

int64_t db_revision_freeing(struct db *db, int64_t bytes)
{
    AUTO_QUERY sqlite3_stmt *rows = sql_query(
        &db->sql, "SELECT id, replaces, iif(version, 0, id) FROM log WHERE id > ? ORDER BY id", "i",
        db->now.swept);

    while (sql_next(&db->sql, rows)) {
        bytes -= size_of_row(db, sqlite3_column_int64(rows, 1)) +
                 size_of_row(db, sqlite3_column_int64(rows, 2));
        if (bytes <= 0)
            return int_min(revision_of(sqlite3_column_int64(rows, 0)) + 1, db->now.revision);
    }
    return db->now.revision;
}

/* The compacted revision itself is spared: a watch may start there, and needs its old values. */
static int64_t last_to_sweep(const struct db *db)
{
    int64_t revision = db->now.compacted;
    const struct db_pin *pin;

    LIST_FOREACH (pin, &db->pins, entry)
        revision = int_min(revision, pin->revision);
    return first_id(revision) - 1;
}

bool db_is_swept(const struct db *db)
{
    return db->now.swept >= first_id(db->now.compacted) - 1;
}

bool db_needs_sweep(const struct db *db)
{
    return db->now.swept < last_to_sweep(db);
}

void db_sweep(struct db *db)
{
    int64_t last = last_to_sweep(db);
    int64_t slice_end =
        sql_run(&db->sql, "SELECT id FROM log WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?", "ii",
                db->now.swept, (int64_t)SWEEP_SLICE);

    if (slice_end && slice_end < last)
        last = slice_end;
    db->now.stored -=
        sql_run(&db->sql, "SELECT sum" ROW_SIZE " FROM " OBSOLETE_ROWS, "ii", db->now.swept, last);
    sql_run(&db->sql, "DELETE FROM " OBSOLETE_ROWS, "ii", db->now.swept, last);
    db->now.swept = last;
    save_compaction(db);
}

void db_lease_add(struct db *db, int64_t id, int64_t expiry)
{
    sql_run(&db->sql, "INSERT OR IGNORE INTO leases VALUES (?, ?)", "ii", id, expiry);
    load_next_expiry(db);
}

int64_t db_lease_expiry(struct db *db, int64_t id)
{
    return sql_run(&db->sql, "SELECT expiry FROM leases WHERE id = ?", "i", id);
}

static struct db_page leased_keys(struct db *db, int64_t lease)
{
    AUTO_QUERY sqlite3_stmt *rows =
        sql_query(&db->sql,
                  "SELECT id FROM log AS mine WHERE lease = ? AND lease != 0 AND id ="
                  " (SELECT max(id) FROM log WHERE key = mine.key) ORDER BY key",
                  "i", lease);
    struct db_query query = {.limit = -1, .keys_only = true};
    struct db_page page = {0};

    while (sql_next(&db->sql, rows))
        add_to_page(db, &query, sqlite3_column_int64(rows, 0), &page);
    return page;
}

void db_lease_revoke(struct db *db, int64_t id)
{
    SCRATCH;
    struct db_page keys = leased_keys(db, id);

    for (size_t i = 0; i < keys.len; i++)
        db_delete(db, keys.kvs[i]->key);
    db_end_revision(db);
    sql_run(&db->sql, "DELETE FROM leases WHERE id = ?", "i", id);
    load_next_expiry(db);
}

void db_lease_expire(struct db *db, int64_t now)
{
    for (int i = 0; i < EXPIRY_SLICE && db->now.next_expiry && db->now.next_expiry <= now; i++)
        db_lease_revoke(db, sql_run(&db->sql, "SELECT id FROM leases ORDER BY expiry LIMIT 1", ""));
}
