/* What a node does on disk: volumes' files, paths that containers control, and logs. */
#include "base/clock.h"
#include "base/file.h"
#include "node/container/log_files.h"
#include "node/server/log_reader.h"
#include "node/volume/atomic_writer.h"
#include "node/volume/tree.h"
#include "support/expect.h"
#include "support/folder.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct err err;

static const char *text_at(const char *path)
{
    AUTO_BUF struct buf text = {0};

    return file_read(path, 1 << 20, &text, &err) ? buf_scratch(&text) : NULL;
}

static struct stat status_of(const char *path)
{
    struct stat status = {0};

    stat(path, &status);
    return status;
}

/* From a map of paths to text. */
static bool project(const char *folder, const json_t *texts)
{
    json_t *files = json_object();

    JS_EACH_KEY (path, text, texts)
        json_object_set(
            files, path,
            J("{'data':'%s','mode':288}", text_base64(js_str(text, ""), json_string_length(text))));
    mkdir(folder, 0755);
    return atomic_write(folder, files, -1, &err);
}

static void an_update_replaces_all_files_and_equal_content_none(void **state UNUSED)
{
    assert_true(project("v", J("{'a':'1','./deep//b':'2'}")));
    expect_text("nested", text_at("v/deep/b"), "2");
    assert_int_equal(status_of("v/a").st_mode & 0777, 0440);

    ino_t first = status_of("v/..data").st_ino;
    assert_true(project("v", J("{'a':'1','deep/b':'2'}")));
    assert_int_equal(status_of("v/..data").st_ino, first);

    assert_int_equal(mkdir("v/mount-point", 0755), 0);
    assert_true(project("v", J("{'a':'1'}")));
    assert_int_equal(lstat("v/deep", &(struct stat){0}), -1);
    assert_true(project("v", J("{'a':'','c':'3'}")));
    expect_text("emptied", text_at("v/a"), "");
    expect_text("added", text_at("v/c"), "3");
    assert_int_equal(access("v/mount-point", F_OK), 0);

    glob_t folders;
    assert_int_equal(glob("v/..2*", 0, NULL, &folders), 0);
    assert_int_equal(folders.gl_pathc, 1);
    globfree(&folders);
}

static void a_bad_path_leaves_the_files_as_they_were(void **state UNUSED)
{
    static const char *const paths[] = {
        "../out", "x/../../out", "/out", "..data", "./..data/x", "", ".", "a/below-a-file"};

    assert_true(project("w", J("{'a':'old'}")));
    for (size_t i = 0; i < COUNT(paths); i++) {
        assert_false(project("w", J("{'a':'new','%s':'x'}", paths[i])));
        expect_text(paths[i], text_at("w/a"), "old");
    }
    assert_int_equal(access("out", F_OK), -1);
}

static ino_t opened(const char *root, const char *path)
{
    AUTO_FD int fd = tree_open_inside(root, path, &err);
    struct stat status = {0};

    fstat(fd, &status);
    return status.st_ino;
}

static void a_subpath_follows_links_only_inside_its_volume(void **state UNUSED)
{
    const struct {
        const char *name, *link, *subpath, *reaches;
    } rows[] = {
        {"relative link", "real", "link/file", "vol/real/file"},
        {"absolute link", folder_path("vol/real"), "link/file", "vol/real/file"},
        {"missing folders", "real", "link/x/y", "vol/real/x/y"},
        {"link to the root", ".", "link", "vol"},
        {"upwards", "..", "link"},
        {"to a neighbour with a longer name", "../vol2", "link/file"},
        {"absolute, outside", folder_path("vol2"), "link/new"},
        {"dangling", "../vol2/new", "link"},
        {"loop", "link", "link"},
        {"dots", "real", "real/../../vol2"},
        {"absolute", "real", "/real"},
    };

    folder_write("vol/real/file", "");
    folder_write("vol2/file", "");
    chmod("vol", 0775);
    for (size_t i = 0; i < COUNT(rows); i++) {
        unlink("vol/link");
        assert_int_equal(symlink(rows[i].link, "vol/link"), 0);

        ino_t got = opened("vol", rows[i].subpath);
        if (rows[i].reaches ? !got || got != status_of(rows[i].reaches).st_ino : got)
            fail_msg("%s: %s", rows[i].name, got ? "opened the wrong thing" : err.text);
    }
    assert_int_equal(status_of("vol/real/x/y").st_mode & 0777, 0775);
    assert_int_equal(access("vol2/new", F_OK), -1);
}

static atomic_bool swapping;

static void *swap(void *arg UNUSED)
{
    while (swapping)
        renameat2(AT_FDCWD, "race/step", AT_FDCWD, "race/spare", RENAME_EXCHANGE);
    return NULL;
}

static void a_folder_swapped_for_a_link_never_leads_out(void **state UNUSED)
{
    pthread_t thread;

    folder_write("race/step/file", "");
    folder_write("beyond/file", "");
    chmod("beyond/file", 0600);
    assert_int_equal(symlink("../beyond", "race/spare"), 0);
    swapping = true;
    pthread_create(&thread, NULL, swap, NULL);
    for (unsigned i = 0; i < 3000; i++) {
        SCRATCH;

        assert_int_not_equal(opened("race", "step/file"), status_of("beyond/file").st_ino);
        opened("race", "step/made");
        tree_give_to_group("race", getegid(), false, &err);
    }
    swapping = false;
    pthread_join(thread, NULL);
    assert_int_equal(access("beyond/made", F_OK), -1);
    assert_int_equal(status_of("beyond/file").st_mode & 0777, 0600);
}

static void a_tree_of_any_depth_is_measured_and_removed_but_not_its_links(void **state UNUSED)
{
    static const char block[64 << 10] = {1};
    int folder = open(".", O_RDONLY);

    folder_write("kept/file", "mine");
    for (unsigned depth = 0; depth < 3000; depth++) {
        AUTO_FD int parent = folder;

        assert_int_equal(mkdirat(parent, "deep", 0700), 0);
        folder = openat(parent, "deep", O_RDONLY);
    }

    int64_t bare = tree_usage("deep");
    AUTO_FD int file = openat(folder, "file", O_CREAT | O_WRONLY, 0600);
    assert_true(file_write_all(file, block, sizeof block));
    assert_int_equal(linkat(folder, "file", folder, "twin", 0), 0);
    assert_int_equal(tree_usage("deep") - bare, sizeof block);
    assert_int_equal(symlinkat(folder_path("kept"), folder, "link"), 0);
    close(folder);

    assert_true(tree_remove("deep", &err));
    assert_int_equal(access("deep", F_OK), -1);
    expect_text("behind the link", text_at("kept/file"), "mine");
}

static void a_group_gets_files_and_folders(void **state UNUSED)
{
    folder_write("shared/sub/file", "");
    chmod("shared/sub/file", 0600);
    assert_false(tree_root_has_group("shared", getegid(), false));
    assert_true(tree_give_to_group("shared", getegid(), false, &err));
    assert_true(tree_root_has_group("shared", getegid(), false));
    assert_int_equal(status_of("shared/sub").st_mode & 07777, 02770);
    assert_int_equal(status_of("shared/sub/file").st_mode & 07777, 0660);
}

static const char *read_on(struct log_reader *reader)
{
    AUTO_BUF struct buf out = {0};

    while (log_reader_read(reader, &out) == LOG_HAS_MORE)
        continue;
    return buf_scratch(&out);
}

static void logs_are_read_across_their_parts(void **state UNUSED)
{
    const struct {
        const char *name;
        struct log_query query;
        const char *want;
    } rows[] = {
        {"all", {-1, -1}, "one\ntwo halves\n\nfour\n"},
        {"tail in the newest part", {1, -1}, "four\n"},
        {"tail of a whole part", {2, -1}, "\nfour\n"},
        {"tail across parts", {5, -1}, "two halves\n\nfour\n"},
        {"tail beyond the start", {99, -1}, "one\ntwo halves\n\nfour\n"},
        {"no tail", {0, -1}, ""},
        {"limit", {-1, 6}, "one\ntw"},
        {"since", {-1, -1, clock_parse("2030-01-01T00:00:03Z")}, "\nfour\n"},
        {"timestamps",
         {5, 100, .timestamps = true},
         "2030-01-01T00:00:02.500000000Z two halves\n2030-01-01T01:00:03.000000000+01:00 \n"
         "2030-01-01T00:00:04.1"},
    };

    folder_write("logs/0.log.20300101-000001", "2030-01-01T00:00:01.1Z stdout F one\n");
    folder_write("logs/0.log.20300101-000002", "2030-01-01T00:00:02.5Z stdout P two \n"
                                               "rubbish\n"
                                               "2030-01-01T00:00:02.6Z stdout F halves\n");
    folder_write("logs/0.log", "2030-01-01T01:00:03+01:00 stderr F \n"
                               "2030-01-01T00:00:04.123456789Z stdout F four\n"
                               "2030-01-01T00:00:05Z stdout F still being writ");
    folder_write("logs/10.log", "2030-01-01T00:00:09Z stdout F another run\n");
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct log_reader *reader = log_reader_new("logs/0.log", &rows[i].query);

        expect_text(rows[i].name, read_on(reader), rows[i].want);
        log_reader_free(reader);
    }
}

/* The runtime goes on writing to the old part until it is told to open a new one. */
static void a_follower_misses_no_line_when_the_log_rotates(void **state UNUSED)
{
    const char *path = folder_write("turning/0.log", "");
    struct log_reader *reader = log_reader_new(path, &(struct log_query){-1, -1});
    AUTO_BUF struct buf written = {0}, seen = {0};
    int fd = open(path, O_WRONLY | O_APPEND);
    uint64_t seed = seeds_first(1);

    for (int step = 0; step < 3000; step++) {
        SCRATCH;
        uint32_t choice = seeded_below(&seed, 10);

        if (choice < 5) {
            dprintf(fd, "2030-01-01T00:00:00Z stdout F %d\n", step);
            buf_printf(&written, "%d\n", step);
        } else if (choice < 8) {
            buf_add_str(&seen, read_on(reader));
        } else if (choice < 9) {
            log_files_rotate(path, 100, 8, step * SECOND);
        } else {
            close(fd);
            fd = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
        }
    }
    buf_add_str(&seen, read_on(reader));
    expect_text("lines", buf_str(&seen), buf_str(&written));
    assert_in_range(json_array_size(log_files_list(path)), 7, 8);
    log_reader_free(reader);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_update_replaces_all_files_and_equal_content_none),
        TEST(a_bad_path_leaves_the_files_as_they_were),
        TEST(a_subpath_follows_links_only_inside_its_volume),
        TEST(a_folder_swapped_for_a_link_never_leads_out),
        TEST(a_tree_of_any_depth_is_measured_and_removed_but_not_its_links),
        TEST(a_group_gets_files_and_folders),
        TEST(logs_are_read_across_their_parts),
        TEST(a_follower_misses_no_line_when_the_log_rotates),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
