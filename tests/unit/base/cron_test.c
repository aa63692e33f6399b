#include "base/calendar/cron.h"
#include "base/clock.h"
#include "base/file.h"
#include "support/expect.h"
#include "support/folder.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

static void next_times(void **state UNUSED)
{
    static const struct {
        const char *schedule, *zone, *after, *want;
    } rows[] = {
        {"* * * * *", "UTC", "2030-01-01T00:00:00Z", "2030-01-01T00:01:00Z"},
        {"*/15 9-17 * * mon-FRI", "UTC", "2030-01-04T17:45:00Z", "2030-01-07T09:00:00Z"},
        {"5/20,7 ? ? Feb *", "UTC", "2030-02-01T00:25:30Z", "2030-02-01T00:45:00Z"},
        {"0 0 13 * 5", "UTC", "2030-01-11T00:00:00Z", "2030-01-13T00:00:00Z"},
        {"0 0 */10 * 5", "UTC", "2030-01-01T00:00:00Z", "2030-01-04T00:00:00Z"},
        {"0 0 */1 * 5", "UTC", "2030-01-04T00:00:00Z", "2030-01-11T00:00:00Z"},
        {"0 0 29 2 *", "UTC", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
        {"0 0 31 2 *", "Europe/Paris", "2030-01-01T00:00:00Z", NULL},
        {"@weekly", "UTC", "2030-01-01T00:00:00Z", "2030-01-06T00:00:00Z"},
        {"@every 1h30m", "UTC", "2030-01-01T00:00:07Z", "2030-01-01T01:30:07Z"},
        {"CRON_TZ=X  @daily", "Asia/Kathmandu", "2030-01-01T00:00:00Z",
         "2030-01-02T00:00:00+05:45"},
        {"30 2 * * *", "America/New_York", "2030-03-09T08:00:00Z", "2030-03-11T02:30:00-04:00"},
        {"30 1 * * *", "America/New_York", "2030-11-03T05:30:00Z", "2030-11-03T01:30:00-05:00"},
        {"0 12 1 1 *", "Australia/Sydney", "2050-06-01T00:00:00Z", "2051-01-01T12:00:00+11:00"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err;
        struct cron cron;
        struct zone *zone = zone_load(rows[i].zone, &err);

        assert_true(zone && cron_parse(&cron, rows[i].schedule, &err));
        cron.zone = zone;

        int64_t next = cron_next(&cron, clock_parse(rows[i].after));
        expect_text(rows[i].schedule, next ? zone_format(zone, next) : "never",
                    rows[i].want ? rows[i].want : "never");
        free(zone);
    }
}

static void bad_schedules_name_their_fault(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"", "found 0"},
        {"* * * * * *", "found 6"},
        {"60 * * * *", "within 0-59"},
        {"* * 0 * *", "within 1-31"},
        {"* * * * 7", "within 0-6"},
        {"5-1 * * * *", "5-1 is not a range"},
        {"*/0 * * * *", "positive"},
        {"1-2-3 * * * *", "\"2-3\""},
        {"99999999999999999999 * * * *", "failed to parse"},
        {", * * * *", "empty list"},
        {"@often", "unrecognized"},
        {"@every soon", "unrecognized"},
        {"TZ=UTC", "found 0"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err = {0};

        assert_false(cron_parse(&(struct cron){0}, rows[i][0], &err));
        expect_contains(rows[i][0], err.text, rows[i][1]);
    }
}

static void the_latest_time_is_the_last_of_all(void **state UNUSED)
{
    static const char *const schedules[] = {"* * * * *", "30 6-16/4 * * 1-5", "0,1 2 * * *",
                                            "59 23 31 * *", "@every 77m"};
    uint64_t seed = seeds_first(1);

    for (int round = 0; round < 100; round++) {
        int64_t after = clock_parse("2030-01-01T00:00:00Z") + seeded_below(&seed, 1 << 25) * SECOND;
        int64_t now = after + seeded_below(&seed, 1 << (10 + round % 12)) * SECOND, last = 0;
        struct cron cron;

        assert_true(cron_parse(&cron, schedules[round % COUNT(schedules)], &(struct err){0}));
        for (int64_t time = after; (time = cron_next(&cron, time)) <= now;)
            last = time;
        assert_int_equal(cron_latest(&cron, after, now), last);
    }
}

static void offsets_agree_with_the_c_library(void **state UNUSED)
{
    const char *names = "America/New_York Europe/Dublin Australia/Lord_Howe Pacific/Chatham "
                        "Africa/Casablanca America/Nuuk Asia/Jerusalem America/Santiago Etc/GMT+5";

    for (const char *name; (name = text_next(&names, ' '));) {
        struct zone *zone = zone_load(name, &(struct err){0});

        assert_non_null(zone);
        setenv("TZ", name, true);
        tzset();
        /* Hourly, through the end of the listed changes in 2037. */
        for (time_t time = 2100000000 / 3600 * 3600L; time < 2200000000; time += 3600)
            assert_int_equal(zone_offset(zone, time), localtime(&time)->tm_gmtoff);
        free(zone);
    }
    unsetenv("TZ");
}

static void a_name_stays_inside_the_folder(void **state UNUSED)
{
    const char *inside = folder_path("zones");
    const char *outside = folder_path("zones-secret");
    const char *refused[] = {"../zones-secret", outside, "Link",     "./Good",
                             "Good/",           "",      "localtime"};
    AUTO_BUF struct buf bytes = {0};
    struct err err;

    assert_true(file_read("/usr/share/zoneinfo/Asia/Tokyo", 1 << 20, &bytes, &err) &&
                file_make_dirs(inside, 0700, &err) &&
                file_replace(outside, bytes.data, bytes.len, 0600, &err) &&
                file_replace(scratch_printf("%s/Good", inside), bytes.data, bytes.len, 0600, &err));
    assert_int_equal(symlink(outside, scratch_printf("%s/Link", inside)), 0);
    assert_int_equal(symlink("Good", scratch_printf("%s/localtime", inside)), 0);
    setenv("TZDIR", inside, true);
    for (size_t i = 0; i < COUNT(refused); i++) {
        assert_null(zone_load(refused[i], &err));
        expect_text("message", err.text, scratch_printf("unknown time zone %s", refused[i]));
    }

    struct zone *good = zone_load("Good", &err);
    assert_int_equal(zone_offset(good, 1900000000), 9 * 3600);
    free(good);
    unsetenv("TZDIR");
}

static void a_damaged_file_does_no_harm(void **state UNUSED)
{
    AUTO_BUF struct buf bytes = {0};
    uint64_t seed = seeds_first(1);
    struct err err;

    assert_true(file_read("/usr/share/zoneinfo/Europe/Paris", 1 << 20, &bytes, &err));
    assert_null(zone_parse(bytes.data, bytes.len / 2, &err));
    for (int round = 0; round < 2000; round++) {
        size_t len = bytes.len - seeded_below(&seed, round % 2 ? 30 : bytes.len);
        char *copy = scratch_strndup(bytes.data, len);

        copy[seeded_below(&seed, len)] = (char)seeded_below(&seed, 256);

        struct zone *zone = zone_parse(copy, len, &err);
        assert_true(abs(zone_offset(zone, 2200000000)) < 8 * 86400);
        free(zone);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(next_times),
        TEST(bad_schedules_name_their_fault),
        TEST(the_latest_time_is_the_last_of_all),
        TEST(offsets_agree_with_the_c_library),
        TEST(a_name_stays_inside_the_folder),
        TEST(a_damaged_file_does_no_harm),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
