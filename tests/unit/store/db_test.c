#include "support/expect.h"
#include "support/folder.h"

#include "base/buf.h"
#include "store/db.h"

#include <inttypes.h>
#include <unistd.h>

static struct db db;

static void open_db(void)
{
    struct err err;

    assert_true(db_open(&db, "state.db", false, &err));
}

static int setup(void **state)
{
    struct err err;

    test_setup(state);
    assert_true(db_create("state.db", &err));
    open_db();
    return 0;
}

static int teardown(void **state)
{
    db_close(&db);
    unlink("state.db");
    return test_teardown(state);
}

#define DB_TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

static void finish(void)
{
    struct err err;

    if (!db_finish(&db, &err))
        fail_msg("%s", err.text);
}

/* Revisions are split by spaces, and their changes by commas: "a=1,b=2 -a". */
static void change(const char *script, int64_t lease)
{
    db_begin(&db);
    for (const char *revision; (revision = text_next(&script, ' '));) {
        for (const char *item; (item = text_next(&revision, ','));) {
            if (*item == '-')
                db_delete(&db, bytes_of(item + 1));
            else
                db_put(&db, bytes_of(scratch_strndup(item, 1)), bytes_of(item + 2), lease);
        }
        db_end_revision(&db);
    }
    finish();
}

static const char *contents_at(int64_t revision)
{
    struct db_page page = db_range(&db, &(struct db_query){all_keys, revision, .limit = -1});
    AUTO_BUF struct buf text = {0};

    for (size_t i = 0; i < page.len; i++)
        buf_printf(&text, "%s=%s ", page.kvs[i]->key.data, page.kvs[i]->value.data);
    finish();
    return buf_scratch(&text);
}

static const char *events_of(struct db_history history)
{
    AUTO_BUF struct buf text = {0};

    for (size_t i = 0; i < history.len; i++) {
        const Etcd__Event *event = history.events[i];

        buf_printf(&text, "%" PRId64 ":%s(%s>%s) ", event->kv->mod_revision, event->kv->key.data,
                   event->prev_kv ? (const char *)event->prev_kv->value.data : "",
                   event->kv->value.data);
    }
    finish();
    return buf_scratch(&text);
}

static void compact(int64_t revision)
{
    db_compact(&db, revision);
    while (db_needs_sweep(&db))
        db_sweep(&db);
    finish();
}

static void test_ranges_hold_keys_in_byte_order(void **state UNUSED)
{
    static const struct {
        const char *key, *end, *probe;
        bool want;
    } rows[] = {
        {"a", "", "a", true},      {"a", "", "ab", false},  {"a", "b", "a\xff", true},
        {"a", "b", "b", false},    {"ab", "b", "a", false}, {"b", "a", "b", false},
        {"a", NULL, "\xff", true}, {"b", NULL, "a", false},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct key_range range = {bytes_of(rows[i].key),
                                  rows[i].end ? bytes_of(rows[i].end) : all_keys.end};

        if (range_holds(range, bytes_of(rows[i].probe)) != rows[i].want)
            fail_msg("row %zu", i);
    }
}

static void test_a_page_counts_past_its_limit(void **state UNUSED)
{
    change("a=1,b=1,c=1,d=1 b=2 -c", 0);

    struct db_page page = db_range(&db, &(struct db_query){all_keys, .limit = 2});
    assert_int_equal(page.len, 2);
    assert_int_equal(page.count, 3);
    expect_text("now", contents_at(0), "a=1 b=2 d=1 ");
    expect_text("before", contents_at(2), "a=1 b=1 c=1 d=1 ");
}

static void test_history_never_splits_a_revision(void **state UNUSED)
{
    change("a=1,b=1 a=2 -a a=3", 0);

    struct db_history first = db_history(&db, all_keys, 1, 1);
    expect_text("first", events_of(first), "2:a(>1) 2:b(>1) ");
    assert_int_equal(first.through, 2);
    expect_text("rest", events_of(db_history(&db, all_keys, 3, SIZE_MAX)),
                "3:a(1>2) 4:a(2>) 5:a(>3) ");
}

static void test_compaction_changes_nothing_that_can_still_be_read(void **state UNUSED)
{
    uint64_t seed = seeds_first(1);

    for (int round = 0; round < 30; round++) {
        SCRATCH;
        AUTO_BUF struct buf script = {0};

        for (int i = 0; i < (round == 9 ? 3000 : 10); i++) {
            char key = (char)('a' + seeded_below(&seed, 5));

            buf_printf(&script, "%c=%d ", key, i);
            if (!seeded_below(&seed, 3))
                buf_printf(&script, "-%c ", key);
        }
        change(buf_str(&script), 0);

        int64_t newest = db.now.revision, at = newest - seeded_below(&seed, 8);
        const char *then = contents_at(at), *now = contents_at(0);
        const char *events = events_of(db_history(&db, all_keys, at, SIZE_MAX));
        compact(at);
        db_close(&db);
        open_db();
        assert_int_equal(db.now.revision, newest);
        expect_text("then", contents_at(at), then);
        expect_text("now", contents_at(0), now);
        expect_text("events", events_of(db_history(&db, all_keys, at, SIZE_MAX)), events);
        assert_in_range(sql_run(&db.sql, "SELECT count(*) FROM log", ""), 1, 5 + 8);
    }
}

static void test_a_lease_takes_only_the_keys_that_it_still_has(void **state UNUSED)
{
    db_lease_add(&db, 7, 1000);
    db_lease_add(&db, 8, 2000);
    change("c=1 a=1 b=1 d=1", 7);
    change("b=2 -d", 8);
    db_lease_expire(&db, 999);
    assert_int_equal(db.now.revision, 7);
    db_lease_expire(&db, 1000);
    expect_text("expiry", events_of(db_history(&db, all_keys, 8, SIZE_MAX)), "8:a(1>) 8:c(1>) ");
    assert_int_equal(db.now.next_expiry, 2000);
}

static void test_a_failure_undoes_the_whole_batch(void **state UNUSED)
{
    bytes_t large = {100000, scratch_alloc(100000)};
    struct err err;

    change("a=1", 0);
    sql_script(&db.sql, "PRAGMA max_page_count = 16");
    db_begin(&db);
    db_put(&db, bytes_of("a"), bytes_of("2"), 0);
    db_end_revision(&db);
    db_put(&db, bytes_of("b"), large, 0);
    db_end_revision(&db);
    db_put(&db, bytes_of("c"), bytes_of("1"), 0);
    assert_false(db_finish(&db, &err));
    assert_int_equal(err.kind, ERR_RETRY);

    change("d=1", 0);
    expect_text("events", events_of(db_history(&db, all_keys, 1, SIZE_MAX)), "2:a(>1) 3:d(>1) ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_ranges_hold_keys_in_byte_order),
        DB_TEST(test_a_page_counts_past_its_limit),
        DB_TEST(test_history_never_splits_a_revision),
        DB_TEST(test_compaction_changes_nothing_that_can_still_be_read),
        DB_TEST(test_a_lease_takes_only_the_keys_that_it_still_has),
        DB_TEST(test_a_failure_undoes_the_whole_batch),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
