/* An SQLite connection with cached statements and a sticky error.
 *
 * After a failure SQLite may have rolled back by itself, and a later write would then commit alone.
 * So from the first failure until `sql_recover`, every statement does nothing and has no rows. */
#pragma once

#include "base/err.h"
#include "store/keys.h"

#include <sqlite3.h>

#define SQL_DISK_FULL "the disk is full"

struct sql {
    sqlite3 *handle;
    int code; /* of the first failure, or SQLITE_OK */
    char failure[160];
    struct {
        const char *text;
        sqlite3_stmt *statement;
    } cache[48];
};

/* Resets the statement at the end of the enclosing block. */
#define AUTO_QUERY __attribute__((cleanup(sql_end)))

/* The file must exist. Call `sql_close` even after a failure. */
void sql_open(struct sql *sql, const char *path);
void sql_close(struct sql *sql);
/* Frees cached statements and pages. */
void sql_release(struct sql *sql);

/* `text` is a string constant. Each letter of `types` binds one argument: 'i' an int64_t, and 'b' a
 * bytes_t that outlives the query. */
sqlite3_stmt *sql_query(struct sql *sql, const char *text, const char *types, ...);
bool sql_next(struct sql *sql, sqlite3_stmt *query);
void sql_end(sqlite3_stmt **query);
/* Valid until the next row. */
bytes_t sql_bytes(sqlite3_stmt *query, int column);

/* Runs one statement to its end, and returns the first column of its last row, or 0. */
int64_t sql_run(struct sql *sql, const char *text, const char *types, ...);
/* Statements that run once, and are not worth caching. */
void sql_script(struct sql *sql, const char *text);

void sql_fail(struct sql *sql, int code, const char *why);
/* Rolls back, and forgets the failure. */
void sql_recover(struct sql *sql);
