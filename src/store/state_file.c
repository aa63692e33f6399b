#include "store/state.h"

#include "store/db.h"

struct file_state {
    struct state state;
    struct db db;
};

static struct db *db_of(struct state *state)
{
    return &((struct file_state *)state)->db;
}

static Snapshot__Page *read_page(struct state *state, struct key_range range, struct err *err)
{
    struct db *db = db_of(state);
    struct db_page found = db_range(
        db, &(struct db_query){.range = range, .limit = STATE_PAGE_KEYS, .stop_at_limit = true});
    Snapshot__Page *page = state_page(found.kvs, found.len);

    for (size_t i = 0; i < found.len; i++)
        page->entries[i]->expiry = db_lease_expiry(db, found.kvs[i]->lease);
    /* Only a failure ends the transaction that keeps the pages consistent. */
    return !db->sql.code || db_finish(db, err) ? page : NULL;
}

static bool reset(struct state *state, struct key_range range UNUSED, int64_t revision,
                  struct err *err)
{
    if (revision >= DB_MAX_REVISION)
        return err_set(err, ERR_INVALID, "the revision is too high for the built-in store");
    db_skip_to(db_of(state), revision);
    return db_finish(db_of(state), err);
}

static bool write_page(struct state *state, const Snapshot__Page *page, struct err *err)
{
    struct db *db = db_of(state);

    db_begin(db);
    for (size_t i = 0; i < page->n_entries; i++) {
        const Snapshot__Entry *entry = page->entries[i];

        if (entry->kv->lease)
            db_lease_add(db, entry->kv->lease, entry->expiry);
        db_import(db, entry->kv);
    }
    return db_finish(db, err);
}

static void close_file(struct state *state)
{
    db_close(db_of(state));
    free(state);
}

struct state *state_open_file(const char *path, struct err *err)
{
    static const struct state_ops ops = {read_page, reset, write_page, close_file};
    struct file_state *file = NEW(struct file_state);

    if (!db_open(&file->db, path, false, err)) {
        free(file);
        return NULL;
    }
    db_begin(&file->db);
    db_load_state(&file->db);
    file->state = (struct state){&ops, file->db.now.revision};
    return &file->state;
}
