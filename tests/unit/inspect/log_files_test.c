/* Logs that were rotated, and are rotated while they are read. */
#include "inspect/log_files.h"

#include "base/file.h"
#include "support/expect.h"
#include "support/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *copied(const char *path, int64_t tail)
{
    AUTO_FD int out = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    struct err err;

    return log_files_copy(&(struct log_files){path, tail, false, -1}, out, &err)
               ? file_text("out", 1 << 20)
               : scratch_strdup(err.text);
}

static void older_files_come_first_and_strangers_never(void **state UNUSED)
{
    folder_write("log/audit-2026-01-02T00-00-00.000.log", "2\n");
    folder_write("log/audit-2026-01-01T00-00-00.000.log", "1\n");
    folder_write("log/audit-policy.log", "no\n");
    folder_write("log/audit.log", "3\n");
    folder_write("log/gap.log.1", "only\n");
    folder_write("log/folder.log/x", "");
    expect_text("audit", copied("log/audit.log", -1), "1\n2\n3\n");
    expect_text("between two files", copied("log/gap.log", 5), "only\n");
    expect_text("none", copied("log/none.log", -1), "there is no log/none.log");
    expect_text("no file", copied("log/folder.log", -1), "log/folder.log is not a regular file");
}

static void the_tail_is_that_of_the_whole_wherever_it_was_cut(void **state UNUSED)
{
    EACH_SEED (seed, 0, 99) {
        uint64_t random = seed;
        AUTO_BUF struct buf whole = {0};
        size_t starts[9] = {0}, count = seeded_below(&random, COUNT(starts));

        for (size_t i = 0; i < count; i++) {
            int width = seeded_below(&random, 4) ? 1 : (int)seeded_below(&random, 100000);

            buf_printf(&whole, "%*zu%s", width, i, i + 1 < count || seed % 2 ? "\n" : "");
            starts[i + 1] = whole.len;
        }

        size_t tail = seeded_below(&random, 10);
        size_t cut = seed % 3 ? starts[seeded_below(&random, count + 1)]
                              : seeded_below(&random, whole.len + 1);
        folder_write("a.log.1", scratch_strndup(buf_str(&whole), cut));
        folder_write("a.log", buf_str(&whole) + cut);
        assert_string_equal(copied("a.log", (int64_t)tail),
                            buf_str(&whole) + starts[tail < count ? count - tail : 0]);
    }
}

static void expect_next(int fd, const char *want)
{
    char *got = scratch_alloc(strlen(want) + 1);

    for (ssize_t len = 0, part; len < (ssize_t)strlen(want); len += part)
        assert_true((part = read(fd, got + len, strlen(want) - len)) > 0);
    assert_string_equal(got, want);
}

static void following_outlasts_a_rotation_and_ends_with_its_lifeline(void **state UNUSED)
{
    int lifeline[2], out[2], status;
    AUTO_FD int old = open(folder_write("f.log", "0\n1\n"), O_WRONLY | O_APPEND);

    assert_false(pipe(lifeline) || pipe(out));

    pid_t child = fork();
    if (!child) {
        close(lifeline[1]);
        _exit(!log_files_copy(&(struct log_files){"f.log", 1, true, lifeline[0]}, out[1],
                              &(struct err){0}));
    }
    close(lifeline[0]);
    close(out[1]);
    expect_next(out[0], "1\n");
    assert_true(file_write_all(old, "2\n", 2) && !rename("f.log", "f.log.1"));
    folder_write("f.log", "3\n");
    expect_next(out[0], "2\n3\n");
    close(lifeline[1]);
    assert_int_equal(read(out[0], &(char){0}, 1), 0);
    assert_true(waitpid(child, &status, 0) == child && !status);
    close(out[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(older_files_come_first_and_strangers_never),
        TEST(the_tail_is_that_of_the_whole_wherever_it_was_cut),
        TEST(following_outlasts_a_rotation_and_ends_with_its_lifeline),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
