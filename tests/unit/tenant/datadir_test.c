#include "net/address.h"
#include "proc/childlog.h"
#include "support/expect.h"
#include "support/folder.h"
#include "tenant/state/datadir.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct datadir claimed(const char *path, const char *host_namespace)
{
    struct datadir dir;
    struct err err;

    if (!datadir_open(&dir, path, "blue", host_namespace, &err) || !datadir_claim(&dir, &err))
        fail_msg("%s", err.text);
    return dir;
}

static struct stat status_of(const char *path)
{
    struct stat status;

    assert_int_equal(stat(path, &status), 0);
    return status;
}

static void a_folder_is_made_only_when_claimed_and_then_remembers(void **state UNUSED)
{
    struct datadir dir;
    struct err err;

    assert_true(datadir_open(&dir, "a/b", "blue", NULL, &err));
    expect_text("default", dir.host_namespace, "sublet-blue");
    assert_int_not_equal(access("a", F_OK), 0);
    datadir_close(&dir);

    dir = claimed("a/b", "team");
    assert_true(dir.is_new);
    assert_true(datadir_set_kube_version(&dir, "1.32.3", &err));
    assert_int_equal(status_of("a/b").st_mode & ACCESSPERMS, 0700);
    datadir_close(&dir);

    dir = claimed("a/b", NULL);
    assert_false(dir.is_new);
    expect_text("namespace", dir.host_namespace, "team");
    expect_text("version", dir.kube_version, "1.32.3");
    datadir_close(&dir);
}

static void of_two_that_found_no_folder_only_one_gets_it(void **state UNUSED)
{
    struct datadir late;
    struct err err;

    assert_true(datadir_open(&late, "race", "green", NULL, &err));

    struct datadir early = claimed("race", NULL);
    assert_false(datadir_claim(&late, &err));
    expect_contains("locked", err.text, "is locked by another sublet");
    datadir_close(&late);
    datadir_close(&early);
}

static void sockets_work_however_deep_or_odd_the_folder(void **state UNUSED)
{
    const char *paths[] = {"short", "a b,c#d", scratch_printf("%0200d/%0200d", 1, 2)};

    for (size_t i = 0; i < COUNT(paths); i++) {
        struct datadir dir = claimed(paths[i], NULL);
        const char *path = datadir_socket_path(&dir, "store.sock");
        struct err err;

        assert_null(strpbrk(path, " ,#"));
        for (int run = 0; run < 2; run++)
            assert_int_equal(close(address_listen_unix(path, &err)), 0);
        assert_true(S_ISSOCK(status_of(datadir_path(&dir, "run/store.sock")).st_mode));
        datadir_close(&dir);
    }
}

static void a_childs_log_stays_bounded(void **state UNUSED)
{
    struct childlog log = {.path = "bounded.log", .limit = 100};

    for (int i = 0; i < 95; i++)
        childlog_add(&log, "nine char\n", 10);
    assert_int_equal(status_of("bounded.log").st_size, 50);
    assert_int_equal(status_of("bounded.log.1").st_size, 100);
    childlog_reset(&log);
}

static void the_cause_is_the_first_fatal_line_or_else_the_last(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"one\ntwo\n\n", "two"},
        {"Error: unknown flag\nUsage:\n", "Error: unknown flag"},
        {"W0102 1 a.go:1] slow\nF0102 1 a.go:2] no etcd\ngoroutine 1\n", "no etcd"},
        {"E0102 1 run.go:7] \"command failed\" err=\"x\"\nI0102 1 a.go:1] bye\n",
         "\"command failed\" err=\"x\""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct childlog log = {.path = "cause.log", .limit = 1000};

        for (const char *byte = rows[i][0]; *byte; byte++)
            childlog_add(&log, byte, 1);
        expect_text(rows[i][0], log.cause, rows[i][1]);
        childlog_reset(&log);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_folder_is_made_only_when_claimed_and_then_remembers),
        TEST(of_two_that_found_no_folder_only_one_gets_it),
        TEST(sockets_work_however_deep_or_odd_the_folder),
        TEST(a_childs_log_stays_bounded),
        TEST(the_cause_is_the_first_fatal_line_or_else_the_last),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
