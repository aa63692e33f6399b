/* Adding a context to files as people keep them. */
#include "base/file.h"
#include "base/yaml.h"
#include "base/yaml_edit.h"
#include "kube/kubeconfig_edit.h"
#include "kube/kubeconfig_make.h"
#include "support/expect.h"
#include "support/folder.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BOM "\xef\xbb\xbf"
#define KEPT                                                                                       \
    "# mine\napiVersion: v1\nclusters:\n- name: work   # the big one\n  cluster:\n"                \
    "    server: https://work\n\n# who\nusers:\n  - name: me\n    user: {token: '0123'}\n"         \
    "contexts:\n- context: {cluster: work, user: me}\n  name: work\ncurrent-context: work\n"

static const char *content(const char *path)
{
    AUTO_BUF struct buf text = {0};
    struct err err;

    assert_true(file_read(path, YAML_MAX_BYTES, &text, &err));
    return buf_scratch(&text);
}

static json_t *blue(const char *server)
{
    return kubeconfig_of_one("blue", server, "-----BEGIN ", J("{'token':'t'}"));
}

static void only_the_item_changes(void **state UNUSED)
{
    static const struct {
        const char *name, *before, *after;
    } rows[] = {
        {"empty", "", "l:\n- name: b\n"},
        {"no such list", "a: 1 # one", "a: 1 # one\nl:\n- name: b\n"},
        {"null", "# top\nl: null\n# z\nz: 1\n", "# top\nl:\n- name: b\n# z\nz: 1\n"},
        {"flow", "l: [\n  {name: a}\n]\nz: 1 # z\n", "l:\n- name: a\n- name: b\nz: 1 # z\n"},
        {"indented", "l:\n    - name: a # a\n\n# z\nz: 1\n",
         "l:\n    - name: a # a\n    - name: b\n\n# z\nz: 1\n"},
        {"replaced", "l:\n- name: b\n  # old\n  x:\n  - 1\n# c\n- name: c\n",
         "l:\n- name: b\n# c\n- name: c\n"},
        {"as it is", "l:\n- {name: 'b'} # b\n", "l:\n- {name: 'b'} # b\n"},
        {"BOM and CRLF", BOM "l:\r\n- name: a\r\n", BOM "l:\r\n- name: a\r\n- name: b\r\n"},
        {"anchors", "a: &x {k: v}\nl:\n- name: a\n  u: *x\n",
         "a: &x {k: v}\nl:\n- name: a\n  u: *x\n- name: b\n"},
        {"JSON", "{\"z\": 1}",
         "{\n  \"z\": 1,\n  \"l\": [\n    {\n      \"name\": \"b\"\n    }\n  ]\n}\n"},
        {"a shared list is copied", "l: &l\n- name: a\nm: *l\n",
         "l:\n- name: a\n- name: b\nm:\n- name: a\n"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_BUF struct buf text = {0};
        struct err err;

        buf_add_str(&text, rows[i].before);
        assert_true(yaml_edit_item(&text, "l", "b", J("{'name':'b'}"), &err));
        expect_text(rows[i].name, buf_str(&text), rows[i].after);
    }
}

static void dumped_text_reads_back_the_same(void **state UNUSED)
{
    json_t *value = J("{'on':['no','null','','1e3','0123','2030-01-01','a: b','a #b','- x','~',"
                      "'two\\n\\nlines','\\u00e9',' x','.inf',1,1.5,true,null,{},[]]}");
    const char *text = yaml_dump(value);
    struct yaml_tree tree;
    struct err err;

    assert_true(yaml_parse(&tree, text, strlen(text), &err));
    assert_true(json_equal(tree.root, value));
}

static void a_context_comes_and_goes_and_the_rest_stays(void **state UNUSED)
{
    struct stat about;
    struct err err;

    assert_int_equal(chmod(folder_write("real/config", KEPT), 0640), 0);
    assert_int_equal(symlink("real/config", "link"), 0);
    expect_text("file", kubeconfig_add("link", blue("https://one"), "here", &err), "link");
    assert_non_null(kubeconfig_add("link", blue("https://two"), "here", &err));
    assert_int_equal(count_in(content("real/config"), "name: blue"), 3);
    assert_true(!stat("real/config", &about) && (about.st_mode & ACCESSPERMS) == 0640);

    assert_true(kubeconfig_remove("link", blue("https://one"), &err));
    expect_contains("a later one stays", content("real/config"), "https://two");
    assert_true(kubeconfig_remove("link", blue("https://two"), &err));
    expect_text("as before", content("real/config"), KEPT);
    assert_true(!lstat("link", &about) && S_ISLNK(about.st_mode));
}

static void what_is_not_ours_is_left_alone(void **state UNUSED)
{
    static const char *const files[] = {"users:\n- name: blue\n", "clusters: [", "users: 1\n",
                                        "text"};
    struct err err;

    for (size_t i = 0; i < COUNT(files); i++) {
        assert_null(
            kubeconfig_add(folder_write("other", files[i]), blue("https://one"), "here", &err));
        expect_text("unchanged", content("other"), files[i]);
    }
    assert_non_null(kubeconfig_add("new/config", blue("https://one"), "here", &err));
    assert_null(kubeconfig_add("new/config", blue("https://two"), "another host", &err));
    expect_contains("namesake", err.text, "already uses the name blue");
    assert_int_not_equal(access("new/config.lock", F_OK), 0);

    folder_write("new/config.lock", "");
    assert_null(kubeconfig_add("new/config", blue("https://two"), "here", &err));
    expect_contains("locked", err.text, "remove new/config.lock");
    assert_int_equal(access("new/config.lock", F_OK), 0);
}

static void in_a_list_it_goes_where_kubectl_would_put_it(void **state UNUSED)
{
    struct err err;

    setenv("KUBECONFIG", "missing:second:third", 1);
    folder_write("second", "");
    folder_write("third", KEPT);
    expect_text("the first that exists", kubeconfig_add(NULL, blue("https://one"), "here", &err),
                "second");
    setenv("KUBECONFIG", "third:second", 1);
    expect_text("the one that has it", kubeconfig_add(NULL, blue("https://two"), "here", &err),
                "second");
    expect_text("the other", content("third"), KEPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_the_item_changes),
        TEST(dumped_text_reads_back_the_same),
        TEST(a_context_comes_and_goes_and_the_rest_stays),
        TEST(what_is_not_ours_is_left_alone),
        TEST(in_a_list_it_goes_where_kubectl_would_put_it),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
