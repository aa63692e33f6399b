#include "backup/catalog.h"
#include "base/clock.h"
#include "config/config.h"
#include "store/contents.h"
#include "support/expect.h"

#include <string.h>

#define FOLDER "s3://bucket/prod/sublet-blue/blue/"
#define UID "1a2b3c4d-2222-4333-8444-555555555555"
#define START INT64_C(1798776000000)

static json_t *backup_at(int64_t hour, const char *identity, const char *contents)
{
    return catalog_entry(FOLDER, START + hour * HOUR, identity, "abcdefghijkl", contents, true);
}

/* One letter an hour: w is whole, p is partial, and n is of a namesake. */
static json_t *history(const char *letters)
{
    json_t *backups = json_array();

    for (int i = 0; letters[i]; i++)
        json_array_append(backups,
                          backup_at(i, letters[i] == 'n' ? "99999999" : UID,
                                    letters[i] == 'p' ? CONTENTS_PARTIAL : CONTENTS_VOLUMES));
    return backups;
}

/* With a dot for each that expires. */
static const char *survivors(const char *letters, int64_t keep, int64_t since)
{
    const json_t *series = catalog_series(history(letters), backup_at(0, UID, CONTENTS_STATE));
    char *left = scratch_strdup(letters);

    JS_EACH (backup, catalog_expired(series, keep, since))
        left[(js_time(backup, "time") - START) / HOUR] = '.';
    return left;
}

static void names_are_a_stored_format(void **state UNUSED)
{
    const char *url = FOLDER "20270101T040000Z-1a2b3c4d-abcdefghijkl-volumes.tar.zst.age";
    const json_t *backup = backup_at(0, UID, CONTENTS_VOLUMES);

    expect_text("folder", catalog_folder("s3://bucket/prod", "sublet-blue", "blue"), FOLDER);
    expect_text("url", js_str(backup, "url"), url);
    assert_true(json_equal(catalog_parse(url), backup));
    expect_text("snapshot", catalog_snapshot_name(backup, "claim"),
                "backup-20270101t040000z-uzyi342pma-4mno2whw52");
}

static void other_objects_are_no_backups(void **state UNUSED)
{
    const char *names = "blue.tar.zst a-b-c-state.tar.zst 20270101T040000Z-a-b-state.tar.zst.copy "
                        "20270101T040000Z-a-b-other.tar.zst 20271301T040000Z-a-b-state.tar.zst "
                        "20270101T040000Z-a-b-state-2.tar.zst 20270101T040000Z-a-b-. --- dir/";

    for (const char *name; (name = text_next(&names, ' '));)
        expect_json(name, catalog_parse(scratch_printf(FOLDER "%s", name)), NULL);
}

static void retention_keeps_the_newest(void **state UNUSED)
{
    static const struct {
        const char *name, *history;
        int keep, since;
        const char *want;
    } rows[] = {
        {"too few", "ww", 3, 99, "ww"},
        {"the oldest go", "wwwww", 2, 99, "...ww"},
        {"young ones stay", "wwwww", 1, 1, "..www"},
        {"partial ones evict no whole one", "wwpppp", 2, 99, "ww..pp"},
        {"whole ones evict partial ones", "ppww", 2, 99, "..ww"},
        {"a namesake's are left alone", "nnnwww", 1, 99, "nnn..w"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i].name,
                    survivors(rows[i].history, rows[i].keep, START + rows[i].since * HOUR),
                    rows[i].want);
}

static void any_history_keeps_its_last_whole_backups_and_then_rests(void **state UNUSED)
{
    EACH_SEED (seed, 1, 200) {
        uint64_t random = seed;
        size_t keep = 1 + seeded_below(&random, 4);
        char letters[16] = "";

        for (size_t i = seeded_below(&random, sizeof letters); i--;)
            letters[i] = "wpn"[seeded_below(&random, 3)];

        const char *left = survivors(letters, (int64_t)keep, INT64_MAX);
        size_t whole = count_in(letters, "w");
        assert_int_equal(count_in(left, "w"), whole < keep ? whole : keep);
        assert_int_equal(count_in(left, "n"), count_in(letters, "n"));
        assert_true(!whole || left[strrchr(letters, 'w') - letters] == 'w');
        left = text_replace(left, ".", "");
        expect_text("again", survivors(left, (int64_t)keep, INT64_MAX), left);
    }
}

static void the_newest_is_whole_and_of_the_only_tenant(void **state UNUSED)
{
    struct err err;

    assert_int_equal(js_time(catalog_newest(history("wwp"), FOLDER, &err), "time"), START + HOUR);
    assert_null(catalog_newest(history("p"), FOLDER, &err));
    expect_contains("partial", err.text, "has no whole backup");
    assert_null(catalog_newest(history("wn"), FOLDER, &err));
    expect_contains("namesake", err.text, "more than one tenant");
}

static void a_volume_snapshot_expires_only_behind_a_newer_backup(void **state UNUSED)
{
    const char *name = catalog_snapshot_name(backup_at(1, UID, CONTENTS_STATE), "claim");
    const json_t *elsewhere = catalog_entry("s3://other/", START + 9 * HOUR, UID, "a", "state", 0);

    assert_true(catalog_snapshot_is_expired(history("wnw"), name));
    assert_false(catalog_snapshot_is_expired(history("www"), name));
    assert_false(catalog_snapshot_is_expired(history("w"), name));
    assert_false(catalog_snapshot_is_expired(history(""), name));
    assert_false(catalog_snapshot_is_expired(history("nnn"), name));
    assert_false(catalog_snapshot_is_expired(json_pack("[O]", elsewhere), name));
    assert_false(catalog_snapshot_is_expired(history("www"), "backup-1"));
}

static void objects_have_the_addresses_that_aws_gives_them(void **state UNUSED)
{
    static const struct {
        const char *endpoint, *region, *url, *want;
    } rows[] = {
        {NULL, "eu-west-1", "s3://b/a b/c+d", "https://b.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd"},
        {NULL, "eu-west-1", "s3://b", "https://b.s3.eu-west-1.amazonaws.com/"},
        {NULL, "us-east-1", "s3://b.c/k", "https://s3.us-east-1.amazonaws.com/b.c/k"},
        {NULL, "cn-north-1", "s3://b/k", "https://b.s3.cn-north-1.amazonaws.com.cn/k"},
        {"http://s3.test:9000", "auto", "s3://b/%2F", "http://s3.test:9000/b/%252F"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(
            rows[i].url,
            s3_address(&(struct s3_access){"", rows[i].endpoint, rows[i].region}, rows[i].url),
            rows[i].want);
}

static void a_configuration_that_could_not_back_up_is_refused(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"'keep':3", "backup.url"},
        {"'url':'https://bucket'", "s3://BUCKET/PATH"},
        {"'url':'s3://b@host/a'", "s3://BUCKET/PATH"},
        {"'url':'s3://b/../a'", "s3://BUCKET/PATH"},
        {"'url':'s3://b','keep':0", "backup.keep"},
        {"'url':'s3://b','schedule':'daily'", "a schedule such as"},
        {"'url':'s3://b','schedule':'0 0 30 2 *'", "a day that exists"},
        {"'url':'s3://b','schedule':'CRON_TZ=Mars/Base 0 3 * * *'", "Mars/Base"},
        {"'url':'s3://b','recipients':['age1qqqq']", "starts with age1"},
    };
    struct err err;

    assert_true(config_check_with(
        config_schema(), J("{'backup':{'url':'s3://b/a b/','schedule':'CRON_TZ=UTC 0 3 * * *'}}"),
        &err));
    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_false(config_check_with(config_schema(), J("{'backup':{%s}}", rows[i][0]), &err));
        expect_contains(rows[i][0], err.text, rows[i][1]);
    }
}

/* The API server's encoding of an object that has only a phase, of four letters or five. */
static void add_with_phase(struct contents *contents, const char *key, const char *phase)
{
    int len = (int)strlen(phase);
    char *value = scratch_printf("k8s_\x12%c\x1a%c\x0a%c%s", len + 4, len + 2, len, phase);
    size_t size = strlen(value);

    value[strlen("k8s")] = 0;
    contents_add(contents,
                 &(Etcd__KeyValue){.key = bytes_of(key), .value = {size, (uint8_t *)value}});
}

static void a_lost_claim_keeps_the_backups_that_have_its_data(void **state UNUSED)
{
    const json_t *only_state = json_pack("[o]", backup_at(0, UID, CONTENTS_STATE));
    struct contents contents = contents_new();

    add_with_phase(&contents, "persistentvolumeclaims/shop/logs", "Bound");
    add_with_phase(&contents, "persistentvolumes/other", "Lost");
    assert_null(catalog_shortfall(history("ww"), contents.lost_claim));

    add_with_phase(&contents, "persistentvolumeclaims/shop/data", "Lost");
    add_with_phase(&contents, "persistentvolumeclaims/shop/more", "Bound");
    expect_contains("with volumes", catalog_shortfall(history("wpp"), contents.lost_claim),
                    "shop/data is Lost");
    assert_null(catalog_shortfall(only_state, contents.lost_claim));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_are_a_stored_format),
        TEST(other_objects_are_no_backups),
        TEST(retention_keeps_the_newest),
        TEST(any_history_keeps_its_last_whole_backups_and_then_rests),
        TEST(a_lost_claim_keeps_the_backups_that_have_its_data),
        TEST(the_newest_is_whole_and_of_the_only_tenant),
        TEST(a_volume_snapshot_expires_only_behind_a_newer_backup),
        TEST(objects_have_the_addresses_that_aws_gives_them),
        TEST(a_configuration_that_could_not_back_up_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
