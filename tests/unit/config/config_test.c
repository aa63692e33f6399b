#include "base/clock.h"
#include "config/config.h"
#include "support/expect.h"
#include "support/folder.h"

static const struct config_row schema[] = {
    {"sleep.after", CONFIG_DURATION, "10m"},
    {"sleep.enabled", CONFIG_BOOL},
    {"mode", CONFIG_STRING, NULL, "fast safe"},
    {"count", CONFIG_INT},
    {"ranges[]", CONFIG_CIDR},
    {"classes.*", CONFIG_STRING},
    {"kinds[].name", CONFIG_STRING, .required = true},
    {"kinds[].weight", CONFIG_INT, "1"},
    {"anything", CONFIG_OBJECT},
    {0},
};

static void files_are_read_and_completed(void **state UNUSED)
{
    static const struct {
        const char *name, *text, *want;
    } rows[] = {
        {"no keys", "{} # nothing\n", "{'sleep':{'after':'10m'}}"},
        {"bare key", "sleep:\nranges:\n", "{'sleep':{'after':'10m'}}"},
        {"given", "sleep: {after: 0, enabled: yes}\nmode: safe\ncount: 3",
         "{'sleep':{'after':0,'enabled':true},'mode':'safe','count':3}"},
        {"defaults in items", "kinds: [{name: a}, {name: b, weight: 2}]",
         "{'sleep':{'after':'10m'},'kinds':[{'name':'a','weight':1},{'name':'b','weight':2}]}"},
        {"map with dots", "classes: {a.io/b: c}",
         "{'sleep':{'after':'10m'},'classes':{'a.io/b':'c'}}"},
        {"ranges", "ranges: [10.0.0.0/8, 'fd00::/64']",
         "{'sleep':{'after':'10m'},'ranges':['10.0.0.0/8','fd00::/64']}"},
        {"free form", "anything: {a: [1]}", "{'sleep':{'after':'10m'},'anything':{'a':[1]}}"},
    };
    struct err err;

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(rows[i].name,
                    config_load_with(schema, folder_write("c.yaml", rows[i].text), &err),
                    rows[i].want);
    assert_int_equal(config_duration(config_load_with(schema, NULL, &err), "sleep.after"),
                     10 * MINUTE);
}

static void mistakes_name_file_line_and_key(void **state UNUSED)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"count: 1\nsleep:\n  aftre: 1m",
         "c.yaml: line 3: unknown key sleep.aftre; did you mean after?"},
        {"{\n\t\"MODE\": 1\n}", "line 2: unknown key MODE; did you mean mode?"},
        {"sleep:\nafter: 1m", "line 2: unknown key after; did you mean sleep.after?"},
        {"sleep.after: 1m", "write each part as a key of its own"},
        {"sleep: {zzzzzz: 1}", "the keys here are after, enabled"},
        {"\"a\\nb\": 1", "unknown key a\\nb;"},
        {"sleep: {after: 10}", "sleep.after must be a duration"},
        {"sleep: {enabled: 'true'}", "sleep.enabled must be true or false"},
        {"sleep: true", "sleep must be a mapping"},
        {"mode: quick", "mode must be one of these, as text: fast, safe"},
        {"count: 1.5", "count must be a whole number"},
        {"ranges: 10.0.0.0/8", "ranges must be a list"},
        {"ranges:\n- 10.0.0.0/8\n- 10.0.0.0/33", "line 3: ranges[1] must be an address range"},
        {"classes:\n  a: 1.30", "line 2: classes.a must be text; put it in quotes"},
        {"kinds:\n- name: a\n- weight: 1", "line 3: kinds[1].name must be set"},
        {"anything: &a {x: 1}\nsleep: *a", "line 2: unknown key sleep.x"},
        {"- a", "line 1: the file must be a mapping"},
        {"a: [", "c.yaml: line 2: invalid YAML"},
    };
    struct err err;

    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_null(config_load_with(schema, folder_write("c.yaml", rows[i].text), &err));
        expect_contains(rows[i].text, err.text, rows[i].want);
    }
    assert_null(config_load("absent.yaml", &err));
    expect_contains("absent", err.text, "absent.yaml: No such file");
}

static void a_file_that_holds_no_value_is_refused(void **state UNUSED)
{
    static const char *const texts[] = {"", "\n", "# nothing\n", "---\n", "null"};

    for (size_t i = 0; i < COUNT(texts); i++) {
        struct err err = {0};

        assert_null(config_load(folder_write("c.yaml", texts[i]), &err));
        expect_contains(texts[i], err.text, "c.yaml is empty; to ask for the defaults");
    }
}

static void the_real_defaults_pass_their_own_checks(void **state UNUSED)
{
    struct err err = {0};
    const json_t *defaults = config_load(NULL, &err);

    expect_text("zone", js_str(defaults, "dns.zone"), "cluster.local");
    expect_json("nodes", js_get(defaults, "nodes.all"), "true");

    const json_t *again = config_load(folder_write("c.yaml", js_dump(defaults)), &err);
    expect_text("error", err.text, "");
    expect_text("read back", js_dump(again), js_dump(defaults));
}

static void zones_and_flags_are_checked(void **state UNUSED)
{
    static const char *const zones[] = {"''", "a..b", "a.", "-a", "A", "a b"};
    struct err err;

    for (size_t i = 0; i < COUNT(zones); i++) {
        assert_null(
            config_load(folder_write("c.yaml", scratch_printf("dns: {zone: %s}", zones[i])), &err));
        expect_contains(zones[i], err.text, "dns.zone must be a DNS name");
    }
    assert_null(config_load(folder_write("c.yaml", "apiServer: {extraArgs: [v=2]}"), &err));
    expect_contains("flag", err.text, "apiServer.extraArgs[0] must be a flag");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(files_are_read_and_completed),          TEST(mistakes_name_file_line_and_key),
        TEST(a_file_that_holds_no_value_is_refused), TEST(the_real_defaults_pass_their_own_checks),
        TEST(zones_and_flags_are_checked),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
