#include "store/sql.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

void sql_fail(struct sql *sql, int code, const char *why)
{
    if (sql->code)
        return;
    sql->code = code;
    snprintf(sql->failure, sizeof sql->failure, "%s", why);
}

static void check(struct sql *sql, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;

    int cause =
        code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(sql->handle) : 0;
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
        sql_fail(sql, SQLITE_FULL, SQL_DISK_FULL);
    else
        sql_fail(sql, code, cause ? strerror(cause) : sqlite3_errmsg(sql->handle));
}

void sql_open(struct sql *sql, const char *path)
{
    *sql = (struct sql){0};
    check(sql,
          sqlite3_open_v2(path, &sql->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
}

void sql_release(struct sql *sql)
{
    for (size_t i = 0; i < COUNT(sql->cache); i++)
        sqlite3_finalize(sql->cache[i].statement);
    memset(sql->cache, 0, sizeof sql->cache);
    if (sql->handle)
        sqlite3_db_release_memory(sql->handle);
}

void sql_close(struct sql *sql)
{
    sql_release(sql);
    sqlite3_close(sql->handle);
    sql->handle = NULL;
}

static sqlite3_stmt *prepare(struct sql *sql, const char *text)
{
    size_t i = 0;

    if (sql->code)
        return NULL;
    while (sql->cache[i].statement && sql->cache[i].text != text) {
        i++;
        assert(i < COUNT(sql->cache));
    }
    if (!sql->cache[i].statement) {
        sql->cache[i].text = text;
        check(sql, sqlite3_prepare_v2(sql->handle, text, -1, &sql->cache[i].statement, NULL));
    }
    return sql->cache[i].statement;
}

static sqlite3_stmt *bind_all(struct sql *sql, const char *text, const char *types, va_list args)
{
    sqlite3_stmt *query = prepare(sql, text);

    for (int i = 0; query && types[i]; i++) {
        if (types[i] == 'i') {
            check(sql, sqlite3_bind_int64(query, i + 1, va_arg(args, int64_t)));
        } else {
            bytes_t bytes = va_arg(args, bytes_t);
            const void *data = bytes.len ? (const void *)bytes.data : ""; /* NULL would bind NULL */

            check(sql, sqlite3_bind_blob64(query, i + 1, data, bytes.len, SQLITE_STATIC));
        }
    }
    return query;
}

sqlite3_stmt *sql_query(struct sql *sql, const char *text, const char *types, ...)
{
    va_list args;

    va_start(args, types);
    sqlite3_stmt *query = bind_all(sql, text, types, args);
    va_end(args);
    return query;
}

bool sql_next(struct sql *sql, sqlite3_stmt *query)
{
    if (sql->code)
        return false;

    int code = sqlite3_step(query);
    check(sql, code);
    return code == SQLITE_ROW;
}

void sql_end(sqlite3_stmt **query)
{
    sqlite3_reset(*query);
}

bytes_t sql_bytes(sqlite3_stmt *query, int column)
{
    uint8_t *data = (uint8_t *)sqlite3_column_blob(query, column);

    return (bytes_t){sqlite3_column_bytes(query, column), data};
}

int64_t sql_run(struct sql *sql, const char *text, const char *types, ...)
{
    int64_t result = 0;
    va_list args;

    va_start(args, types);
    AUTO_QUERY sqlite3_stmt *query = bind_all(sql, text, types, args);
    va_end(args);
    while (sql_next(sql, query))
        result = sqlite3_column_int64(query, 0);
    return result;
}

void sql_script(struct sql *sql, const char *text)
{
    if (!sql->code)
        check(sql, sqlite3_exec(sql->handle, text, NULL, NULL, NULL));
}

void sql_recover(struct sql *sql)
{
    if (!sqlite3_get_autocommit(sql->handle))
        sqlite3_exec(sql->handle, "ROLLBACK", NULL, NULL, NULL);
    sql->code = SQLITE_OK;
}
