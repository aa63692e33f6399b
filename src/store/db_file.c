#include "store/db.h"

#include "base/arena.h"
#include "base/file.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    APPLICATION_ID = 0x53626c74, /* "Sblt" */
    SCHEMA_VERSION = 1,
    BUSY_TIMEOUT = 10000,
    RESERVE = 24 << 20, /* a full log, its checkpoint, and a batch in flight */
};

/* A row with version 0 marks a deletion. `replaces` is the id of the key's version before. */
static const char schema[] =
    "CREATE TABLE log (id INTEGER PRIMARY KEY, key BLOB NOT NULL, created INTEGER NOT NULL,"
    " version INTEGER NOT NULL, lease INTEGER NOT NULL, replaces INTEGER NOT NULL,"
    " checksum INTEGER NOT NULL, value BLOB NOT NULL);"
    "CREATE INDEX log_by_key ON log (key, id, version);"
    "CREATE INDEX log_by_lease ON log (lease) WHERE lease != 0;"
    "CREATE TABLE leases (id INTEGER PRIMARY KEY, expiry INTEGER NOT NULL);"
    "CREATE INDEX leases_by_expiry ON leases (expiry);"
    "CREATE TABLE compaction (revision INTEGER NOT NULL, swept INTEGER NOT NULL);"
    "INSERT INTO compaction VALUES (0, 0);";

/* The kernel's page cache is shared and reclaimable, so SQLite's own stays tiny. */
static const char settings[] = "PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = FULL;"
                               "PRAGMA journal_size_limit = 8388608;"
                               "PRAGMA secure_delete = FAST;"
                               "PRAGMA temp_store = MEMORY;";

static bool has_log(const char *path)
{
    SCRATCH;

    return access(scratch_printf("%s-wal", path), F_OK) == 0;
}

bool db_create(const char *path, struct err *err)
{
    SCRATCH;
    sqlite3_int64 size = 0;
    struct sql sql;

    if (has_log(path))
        return err_set(err, ERR_INVALID,
                       "%s is missing but its log %s-wal is there: put the file back, or restore "
                       "a snapshot",
                       path, path);
    sql_open(&sql, ":memory:");
    sql_script(&sql, scratch_printf("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA application_id = %d;"
                                    "PRAGMA user_version = %d; %s",
                                    APPLICATION_ID, SCHEMA_VERSION, schema));

    void *image = sql.code ? NULL : sqlite3_serialize(sql.handle, "main", &size, 0);
    bool ok = image ? file_replace(path, image, size, 0600, err)
                    : err_set(err, ERR_FAILED, "create %s: %s", path, sql.failure);
    sqlite3_free(image);
    sql_close(&sql);
    return ok;
}

static void verify_pages(struct sql *sql)
{
    AUTO_QUERY sqlite3_stmt *query = sql_query(sql, "PRAGMA integrity_check(1)", "");

    if (sql_next(sql, query) && bytes_compare(sql_bytes(query, 0), bytes_of("ok")))
        sql_fail(sql, SQLITE_CORRUPT, "SQLite's integrity check failed");
}

static bool explain_failure(const struct sql *sql, const char *path, struct err *err)
{
    /* A plain error from our fixed statements means that a table is missing. */
    if (sql->code == SQLITE_CORRUPT || sql->code == SQLITE_NOTADB || sql->code == SQLITE_ERROR)
        return err_set(err, ERR_INVALID,
                       "%s is corrupt (%s) and was left untouched: restore a snapshot", path,
                       sql->failure);
    return err_set(err, ERR_FAILED, "open %s: %s", path, sql->failure);
}

static bool verify(struct db *db, const char *path, bool is_verified, struct err *err)
{
    int64_t application = sql_run(&db->sql, "PRAGMA application_id", "");
    int64_t version = sql_run(&db->sql, "PRAGMA user_version", "");

    if (application != APPLICATION_ID || version < 1)
        sql_fail(&db->sql, SQLITE_NOTADB, "not a sublet database");
    if (!db->sql.code && version > SCHEMA_VERSION)
        return err_set(err, ERR_INVALID,
                       "%s is from a newer sublet (schema %" PRId64 ", and this one reads %d) and "
                       "was left untouched: upgrade sublet",
                       path, version, SCHEMA_VERSION);
    /* One transaction, since a running store may be writing. */
    sql_script(&db->sql, "PRAGMA cache_size = -256; BEGIN");
    if (!is_verified) {
        verify_pages(&db->sql);
        db_verify_rows(db);
    }
    db_load_state(db);
    sql_script(&db->sql, "COMMIT");
    return !db->sql.code || explain_failure(&db->sql, path, err);
}

bool db_open(struct db *db, const char *path, bool is_verified, struct err *err)
{
    int keep_log = has_log(path);
    struct stat status;

    *db = (struct db){0};
    /* SQLite would take it for a new database, and delete its log. */
    if (stat(path, &status) == 0 && status.st_size <= 1) {
        sql_fail(&db->sql, SQLITE_CORRUPT, "it is empty");
        return explain_failure(&db->sql, path, err);
    }
    sql_open(&db->sql, path);
    sqlite3_busy_timeout(db->sql.handle, BUSY_TIMEOUT);
    /* Closing would otherwise fold a crashed run's log into a file that is being refused. */
    sqlite3_db_config(db->sql.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep_log, NULL);
    if (verify(db, path, is_verified, err)) {
        sqlite3_db_config(db->sql.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
        sql_script(&db->sql, settings);
        sql_release(&db->sql);
        if (!db->sql.code)
            return true;
        explain_failure(&db->sql, path, err);
    }
    db_close(db);
    return false;
}

void db_close(struct db *db)
{
    sql_close(&db->sql);
    xreplace(&db->quota.prefix, NULL);
}

int64_t db_size(struct db *db)
{
    return sql_run(&db->sql, "PRAGMA page_count", "") * sql_run(&db->sql, "PRAGMA page_size", "");
}

int64_t db_free_disk(const struct db *db)
{
    struct statvfs disk;

    return statvfs(sqlite3_db_filename(db->sql.handle, "main"), &disk)
               ? INT64_MAX
               : (int64_t)(disk.f_bavail * disk.f_frsize);
}

bool db_lacks_room(const struct db *db)
{
    struct statvfs disk;

    return statvfs(sqlite3_db_filename(db->sql.handle, "main"), &disk) == 0 &&
           disk.f_bavail * disk.f_frsize < RESERVE && disk.f_bavail < disk.f_blocks / 4;
}

bool db_shrink(struct db *db)
{
    /* Each page that moves goes through the log first. */
    sql_run(&db->sql,
            db->lacks_room ? "PRAGMA incremental_vacuum(32)" : "PRAGMA incremental_vacuum(1024)",
            "");
    return sql_run(&db->sql, "PRAGMA freelist_count", "") > 0;
}

void db_claim_space(struct db *db)
{
    int chunk = 32 << 10; /* without one, SQLite ignores the hint */
    sqlite3_int64 size = db_size(db);

    sqlite3_file_control(db->sql.handle, "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk);
    sqlite3_file_control(db->sql.handle, "main", SQLITE_FCNTL_SIZE_HINT, &size);
}

void db_checkpoint(struct db *db)
{
    sqlite3_busy_timeout(db->sql.handle, 0);
    sqlite3_wal_checkpoint_v2(db->sql.handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(db->sql.handle, BUSY_TIMEOUT);
}
