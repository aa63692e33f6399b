#include "base/buf.h"
#include "base/yaml.h"
#include "support/expect.h"

#include <string.h>

static const char *refusal(const char *text, size_t len)
{
    struct yaml_tree tree;
    struct err err;

    return yaml_parse(&tree, text, len, &err) ? "accepted" : scratch_strdup(err.text);
}

static void text_becomes_a_tree(void **state UNUSED)
{
    static const struct {
        const char *name, *text, *want;
    } rows[] = {
        {"nothing", "# only a comment\n", "null"},
        {"plain types", "[1, -2, 0x10, 0644, 0o17, 1_000, 1.5, 1e3, yes, Off, ~, null]",
         "[1,-2,16,420,15,1000,1.5,1000.0,true,false,null,null]"},
        {"text that looks typed",
         "['1', \"true\", !!str 2, 1.2.3, 10m, 0x, inf, 1e999, 2024-01-01, -]",
         "['1','true','2','1.2.3','10m','0x','inf','1e999','2024-01-01','-']"},
        {"64 bits", "9223372036854775807", "9223372036854775807"},
        {"keys stay text", "on: 1\n80: 2", "{'on':1,'80':2}"},
        {"BOM and CRLF",
         "\xef\xbb\xbf"
         "a: |\r\n  x\r\n  y\r\nb: c # d\r\n",
         "{'a':'x\\ny\\n','b':'c'}"},
        {"stray separators", "---\n---\na: 1\n---\n", "{'a':1}"},
        {"alias", "a: &x [1]\nb: *x", "{'a':[1],'b':[1]}"},
        {"merges", "- &p {a: 1, b: 1}\n- &q {b: 2, c: 2}\n- {a: 0, <<: [*p, *q]}",
         "[{'a':1,'b':1},{'b':2,'c':2},{'a':0,'b':1,'c':2}]"},
        {"JSON with tabs", "{\n\t\"a\": [\n\t\t1\n\t]\n}", "{'a':[1]}"},
        {"JSON that is not YAML", "\xef\xbb\xbf\t{\"a\":\"\\ud83d\\ude00\"}",
         "{'a':'\xf0\x9f\x98\x80'}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct yaml_tree tree;
        struct err err = {0};

        yaml_parse(&tree, rows[i].text, strlen(rows[i].text), &err);
        expect_text(rows[i].name, tree.root ? js_dump(tree.root) : err.text,
                    js_dump(J("%s", rows[i].want)));
    }
}

static void utf16_is_read_with_or_without_its_mark(void **state UNUSED)
{
    static const struct {
        const char *text;
        size_t len;
    } rows[] = {
        {"\xff\xfek\0:\0 \0\xe9\0", 10},
        {"\xfe\xff\0k\0:\0 \0\xe9", 10},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct yaml_tree tree;
        struct err err;

        assert_true(yaml_parse(&tree, rows[i].text, rows[i].len, &err));
        expect_json("UTF-16", tree.root, "{'k':'\xc3\xa9'}");
        /* Without its mark it is refused, never misread. */
        assert_false(yaml_parse(&tree, rows[i].text + 2, rows[i].len - 2, &err));
    }
}

static void errors_name_the_line_and_quote_nothing(void **state UNUSED)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"a:\n\tb: SECRET", "line 2: invalid YAML: unexpected character (indent with spaces"},
        {"a: 1\nb: \"SECRET\n\nc: 1", "quoted scalar that starts on line 2"},
        {"a:\xc2\xa0SECRET\nb: 1", "no-break space"},
        {"{\n\"a\": 1,\n// SECRET\n\"b\": 2}", "line 3: invalid JSON"},
        {"SECRET: 1\nSECRET: 2", "line 2: this key appears twice"},
        {"a: 1\nb: *SECRET", "line 2: no finished anchor"},
        {"a: &SECRET [*SECRET]", "line 1: no finished anchor"},
        {"a: 1\n<<: SECRET", "line 2: << takes a mapping"},
        {"[SECRET]: 1", "line 1: a key must be plain text"},
        {"a: 1\n---\nb: SECRET", "line 2: a second document"},
        {"a: 1\nb: SECRET\xe9 x\n", "line 2: invalid trailing UTF-8 octet; save it as UTF-8"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *error = refusal(rows[i].text, strlen(rows[i].text));

        expect_contains(rows[i].text, error, rows[i].want);
        assert_null(strstr(error, "SECRET"));
    }
}

static void limits_hold(void **state UNUSED)
{
    AUTO_BUF struct buf laughs = {0}, chain = {0};
    char *deep = memset(scratch_alloc(YAML_MAX_BYTES + 1), '[', YAML_MAX_BYTES + 1);

    expect_contains("size", refusal(deep, YAML_MAX_BYTES + 1), "larger than the limit");
    expect_contains("depth", refusal(deep, YAML_MAX_BYTES), "nested more than 64 levels");
    buf_add_str(&laughs, "- &a0 x\n");
    buf_add_str(&chain, "- &a0 x\n");
    for (int i = 0; i < 100; i++) {
        buf_printf(&laughs, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
        buf_printf(&chain, "- &a%d [*a%d]\n", i + 1, i);
    }
    expect_contains("doubling", refusal(laughs.data, laughs.len), "with aliases expanded");
    expect_contains("depth by alias", refusal(chain.data, chain.len), "nested more than 64 levels");
}

static void members_know_their_lines(void **state UNUSED)
{
    const char *text = "# c\r\na:\r\n  b: &x\r\n  - true\r\n  - true\r\nc: *x\r\n";
    struct yaml_tree tree;
    struct err err;

    assert_true(yaml_parse(&tree, text, strlen(text), &err));
    assert_int_equal(yaml_key_line(&tree, js_get(tree.root, "a"), "b", 0), 3);
    assert_int_equal(yaml_item_line(&tree, js_get(tree.root, "a.b"), 1, 0), 5);
    assert_int_equal(yaml_item_line(&tree, js_get(tree.root, "c"), 1, 6), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(text_becomes_a_tree),
        TEST(utf16_is_read_with_or_without_its_mark),
        TEST(errors_name_the_line_and_quote_nothing),
        TEST(limits_hold),
        TEST(members_know_their_lines),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
