#include "base/file.h"
#include "node/volume/tree_copy.h"
#include "support/expect.h"
#include "support/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static const atomic_bool never = false;

static struct stat status_of(const char *path)
{
    struct stat status = {0};

    assert_int_equal(lstat(path, &status), 0);
    return status;
}

static void a_copy_keeps_what_files_are(void **state UNUSED)
{
    const struct timespec times[] = {{1000}, {2000}};
    uid_t owner = geteuid() ? geteuid() : 1234;
    char note[8] = "";
    struct err err;

    folder_write("from/deep/er/file", "text");
    folder_write("from/a \"name\"\n", "");
    assert_false(link("from/deep/er/file", "from/twin") || mkfifo("from/pipe", 0640) ||
                 chown("from/twin", owner, -1) || chmod("from/twin", 04750) ||
                 chmod("from", 02775) || utimensat(AT_FDCWD, "from/deep", times, 0));
    bool has_notes = !setxattr("from/twin", "user.note", "kept", 4, 0);
    assert_true(tree_copy(folder_path("from"), folder_path("to"), &never, &err));

    expect_text("content", folder_read("to/deep/er/file"), "text");
    expect_text("empty", folder_read("to/a \"name\"\n"), "");
    assert_int_equal(status_of("to/twin").st_ino, status_of("to/deep/er/file").st_ino);
    assert_int_not_equal(status_of("to/twin").st_ino, status_of("from/twin").st_ino);
    assert_int_equal(status_of("to/twin").st_mode, S_IFREG | 04750);
    assert_int_equal(status_of("to/twin").st_uid, owner);
    assert_int_equal(status_of("to/pipe").st_mode, status_of("from/pipe").st_mode);
    assert_int_equal(status_of("to").st_mode, S_IFDIR | 02775);
    assert_int_equal(status_of("to/deep").st_mtime, 2000);
    getxattr("to/twin", "user.note", note, sizeof note - 1);
    expect_text("attribute", note, has_notes ? "kept" : "");
}

static void links_are_copied_and_never_followed(void **state UNUSED)
{
    char target[64] = "";
    struct err err;

    folder_write("outside/secret", "secret");
    folder_write("linked/file", "");
    assert_false(symlink("../outside", "linked/up") || symlink("nowhere", "linked/broken") ||
                 symlink("outside", "root") || chmod("outside", 0750));
    assert_true(tree_copy(folder_path("linked"), folder_path("copy"), &never, &err));
    assert_true(readlink("copy/up", target, sizeof target - 1) > 0);
    expect_text("target", target, "../outside");
    assert_true(S_ISLNK(status_of("copy/broken").st_mode));
    assert_int_equal(status_of("outside").st_mode, S_IFDIR | 0750);
    assert_false(tree_copy(folder_path("root"), folder_path("stolen"), &never, &err));
}

static void holes_stay_holes(void **state UNUSED)
{
    const off_t middle = (off_t)1 << 30;
    AUTO_FD int from = open(folder_write("sparse/file", "start"), O_WRONLY | O_CLOEXEC);
    char word[4] = "";
    struct err err;

    assert_true(pwrite(from, "mid", 3, middle) == 3 && !ftruncate(from, 2 * middle));
    assert_true(tree_copy(folder_path("sparse"), folder_path("thin"), &never, &err));

    AUTO_FD int to = open("thin/file", O_RDONLY | O_CLOEXEC);
    assert_int_equal(pread(to, word, 3, middle), 3);
    expect_text("data", word, "mid");
    assert_int_equal(status_of("thin/file").st_size, 2 * middle);
    assert_true(status_of("thin/file").st_blocks <= status_of("sparse/file").st_blocks + 64);
}

static void a_copy_stops_when_cancelled_or_too_deep(void **state UNUSED)
{
    const atomic_bool cancelled = true;
    const char *path = "tower";
    struct err err;

    for (int i = 0; i < TREE_COPY_MAX_DEPTH; i++)
        path = scratch_printf("%s/d", path);
    assert_true(file_make_dirs(path, 0700, &err));
    assert_true(tree_copy(folder_path("tower/d"), folder_path("fits"), &never, &err));
    assert_false(tree_copy(folder_path("tower"), folder_path("deep"), &never, &err));
    expect_contains("deep", err.text, "more than 256 deep");
    assert_false(tree_copy(folder_path("tower/d"), folder_path("stopped"), &cancelled, &err));
    expect_contains("cancelled", err.text, "canceled");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_copy_keeps_what_files_are),
        TEST(links_are_copied_and_never_followed),
        TEST(holes_stay_holes),
        TEST(a_copy_stops_when_cancelled_or_too_deep),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
