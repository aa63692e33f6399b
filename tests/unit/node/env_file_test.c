/* The files behind `fileKeyRef`. */
#include "node/container/env_file.h"
#include "support/expect.h"
#include "support/folder.h"

#include <sys/stat.h>
#include <unistd.h>

static void test_lines(void **state UNUSED)
{
    static const struct {
        const char *text, *value, *error;
    } rows[] = {
        {"K='a b'", "a b"},
        {"# K='no'\n\n \t\n  KK='no'\n\tK='$X \"y\" \\n' # why\n", "$X \"y\" \\n"},
        {"A='one\nK=two'\nK='three\n#four'\r\n", "three\n#four"},
        {"K='a\r\nb'\r\n", "a\nb"},
        {"K='first'\nK='second'\nrubbish", "first"},
        {"A= 'x\nK='v'", "v"},
        {"K= 'v'", ""},
        {"", ""},
        {"A='x'", ""},
        {"\nsesame\nK='v'", NULL, "line 2: expected KEY='VALUE'"},
        {"='sesame'", NULL, "line 1: expected KEY='VALUE'"},
        {"K ='sesame'", NULL, "line 1: expected KEY='VALUE'"},
        {"K=sesame", NULL, "line 1: the value must be in single quotes"},
        {"K=", NULL, "line 1: the value must be in single quotes"},
        {"K='sesame\n", NULL, "line 1: the value must be in single quotes"},
        {"K='a\nb'sesame", NULL, "line 2: only a comment may follow the value"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err = {0};
        const char *value = env_file_value(rows[i].text, "K", &err);

        assert_int_equal(!value, !rows[i].value);
        expect_text(rows[i].text, value ? value : err.text, value ? rows[i].value : rows[i].error);
    }
}

static void test_only_regular_files_inside_the_volume_are_read(void **state UNUSED)
{
    static const struct {
        const char *path, *key, *optional, *value, *error;
    } rows[] = {
        {"sub/env", "K", "false", "inside", ""},
        {"absolute", "K", "false", "inside", ""},
        {"sub/env", "NONE", "true", "", ""},
        {"none", "K", "true", "", ""},
        {"sub/env", "NONE", "false", "", "\"sub/env\" in volume \"v\": key \"NONE\" not found"},
        {"up", "K", "false", "", "No such file"},
        {"out", "K", "false", "", "No such file"},
        {"pipe", "K", "true", "", "regular file"},
        {"large", "K", "true", "", "at most 1 MiB"},
        {"sub/env", "BYTES", "true", "", "not text"},
    };

    folder_write("pod/volumes/v/sub/env", "K='inside'\nBYTES='\xff'");
    folder_write("pod/volumes/outside", "K='outside'");
    assert_false(truncate(folder_write("pod/volumes/v/large", ""), 2 << 20) ||
                 symlink("/sub/env", "pod/volumes/v/absolute") ||
                 symlink("../outside", "pod/volumes/v/up") ||
                 symlink(folder_path("pod/volumes/outside"), "pod/volumes/v/out") ||
                 mkfifo("pod/volumes/v/pipe", 0600));
    for (size_t i = 0; i < COUNT(rows); i++) {
        json_t *reference = J("{'volumeName': 'v', 'path': '%s', 'key': '%s', 'optional': %s}",
                              rows[i].path, rows[i].key, rows[i].optional);
        const json_t *result =
            env_files_read(json_pack("{ss s[o]}", "folder", "pod", "references", reference));

        expect_text(rows[i].path, js_str(js_entry(result, "values", env_file_key(reference)), ""),
                    rows[i].value);
        expect_contains(rows[i].path, js_str(result, "error"), rows[i].error);
        assert_int_equal(!js_get(result, "error"), !*rows[i].error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_lines),
        TEST(test_only_regular_files_inside_the_volume_are_read),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
