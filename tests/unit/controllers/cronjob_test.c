/* The clock starts at WORLD_EPOCH, which is minute 31557600. */
#include "controllers/registry.h"
#include "support/world.h"

#include <string.h>

#define JOB(minute) "ns/c-315576" minute
#define STATUS_WRITE "PATCH tenant cronjobs ns/c/status"

static void start(void)
{
    cronjob_start(&(struct controllers){world.executor, world.tenant});
}

static void put(const char *metadata, const char *spec)
{
    world_put(TENANT, &RES_CRON_JOBS,
              js_merge_patch(J("{'metadata':{'namespace':'ns','name':'c'},'spec':{"
                               "'schedule':'* * * * *','jobTemplate':{'spec':{'parallelism':1}}}}"),
                             J("{'metadata':{%s},'spec':{%s}}", metadata, spec)));
}

static json_t *status(void)
{
    return js_get(world_get(TENANT, &RES_CRON_JOBS, "ns/c"), "status");
}

static json_t *job_names(void)
{
    return js_select(world_list(TENANT, &RES_JOBS), "[].metadata.name");
}

static void finish(const char *key, const char *outcome)
{
    const char *now = clock_format(clock_now());

    world_patch(TENANT, &RES_JOBS, key,
                J("{'status':{'startTime':'%s','completionTime':'%s',"
                  "'conditions':[{'type':'%s','status':'True'}]}}",
                  now, now, outcome));
}

static void what_has_started_after_two_minutes(void **state UNUSED)
{
    static const char old[] = "'creationTimestamp':'2020-01-01T00:00:00Z'";
    static const struct {
        const char *name, *metadata, *spec, *jobs, *event;
    } rows[] = {
        {"allow", "", "", "['c-31557601','c-31557602']", "Created job c-31557602"},
        {"forbid", "", "'concurrencyPolicy':'Forbid'", "['c-31557601']", "JobAlreadyActive"},
        {"replace", "", "'concurrencyPolicy':'Replace'", "['c-31557602']",
         "Deleted job c-31557601"},
        {"suspended", old, "'suspend':true", "[]", ""},
        {"only the last missed run", old, "'schedule':'30 * * * *'", "['c-31557570']",
         "TooManyMissed"},
        {"too late", old, "'schedule':'30 * * * *','startingDeadlineSeconds':60", "[]", ""},
        {"late but in time", old, "'schedule':'30 * * * *','startingDeadlineSeconds':1900",
         "['c-31557570']", ""},
        {"zone", "", "'schedule':'1 9 * * *','timeZone':'Asia/Tokyo'", "['c-31557601']", ""},
        {"zone in the schedule", "", "'schedule':'TZ=Asia/Tokyo 2 9 * * *'", "['c-31557602']",
         "UnsupportedSchedule"},
        {"bad zone", old, "'timeZone':'../../etc/passwd'", "[]", "UnknownTimeZone"},
        {"bad schedule", old, "'schedule':'soon'", "[]", "UnparseableSchedule"},
        {"impossible date", old, "'schedule':'0 0 30 2 *'", "[]", "InvalidSchedule"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        world_begin(0, start);
        put(rows[i].metadata, rows[i].spec);
        world_run_for(130 * SECOND);
        expect_json(rows[i].name, job_names(), rows[i].jobs);
        expect_contains(rows[i].name, world_take_events(), rows[i].event);
        world_take_writes();
        world_restart();
        world_run_for(30 * SECOND);
        expect_text(rows[i].name, world_take_writes(), "");
        expect_text(rows[i].name, world_take_events(), "");
        world_end();
    }
}

static void the_active_list_is_sorted_and_ignores_progress(void **state UNUSED)
{
    world_begin(0, start);
    put("", "");
    world_run_for(130 * SECOND);
    expect_json("names", js_select(status(), "active[].name"), "['c-31557601','c-31557602']");
    assert_int_equal(json_array_size(js_select(status(), "active[].resourceVersion")), 2);
    world_take_writes();
    world_patch(TENANT, &RES_JOBS, JOB("01"),
                J("{'status':{'active':1,'conditions':[{'type':'Suspended','status':'False'}]}}"));
    world_settle();
    expect_text("progress", world_take_writes(), "");

    json_t *active = js_get(status(), "active");
    js_set_str(json_array_get(active, 0), "resourceVersion", "3");
    world_patch(TENANT, &RES_CRON_JOBS, "ns/c",
                json_pack("{s{s[OO]}}", "status", "active", json_array_get(active, 1),
                          json_array_get(active, 0)));
    world_settle();
    expect_text("an inherited list", world_take_writes(), "");

    world_delete(TENANT, &RES_JOBS, JOB("02"), 0);
    world_settle();
    expect_text("a deleted Job is not made again", world_take_writes(), STATUS_WRITE);
    expect_contains("event", world_take_events(), "Active job went missing: c-31557602");
    world_end();
}

static void history_is_trimmed(void **state UNUSED)
{
    world_begin(0, start);
    put("", "'successfulJobsHistoryLimit':1,'failedJobsHistoryLimit':0");
    world_run_for(190 * SECOND);
    finish(JOB("02"), "Complete");
    world_run_for(SECOND);
    finish(JOB("01"), "Complete");
    finish(JOB("03"), "Failed");
    world_settle();
    expect_json("jobs", job_names(), "['c-31557601']");
    expect_json("status", status(),
                "{'lastScheduleTime':'2030-01-01T00:03:00Z',"
                "'lastSuccessfulTime':'2030-01-01T00:03:11Z'}");
    world_end();
}

static int starts[16];

static void count_starts(struct world_request *request)
{
    if (text_eq(request->method, "POST") && text_eq(request->plural, "jobs") && request->object)
        starts[clock_parse(obj_annotation(request->body,
                                          "batch.kubernetes.io/cronjob-scheduled-timestamp")) /
               MINUTE % 16]++;
}

static void each_run_starts_once_on_a_rough_network(void **state UNUSED)
{
    EACH_SEED (seed, 1, 20) {
        uint64_t dice = seed;
        int64_t first;

        world_begin(seed, start);
        memset(starts, 0, sizeof starts);
        world.hook = count_starts;
        first = clock_now() / MINUTE + 1;
        put("", "'successfulJobsHistoryLimit':0");
        while (clock_now() < (first + 7) * MINUTE + 20 * SECOND) {
            world_run_for(seeded_below(&dice, 8000));
            if (!seeded_below(&dice, 8))
                world_restart();
            JS_EACH (name, job_names())
                if (!seeded_below(&dice, 6))
                    finish(key_join("ns", js_str(name, "")), "Complete");
        }
        world_patch(TENANT, &RES_CRON_JOBS, "ns/c", J("{'spec':{'suspend':true}}"));
        world_expect_quiet("suspended");
        assert_int_equal(js_len(status(), "active"), json_array_size(job_names()));
        for (int minute = 0; minute < 8; minute++)
            assert_int_equal(starts[(first + minute) % 16], 1);
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_has_started_after_two_minutes),
        TEST(the_active_list_is_sorted_and_ignores_progress),
        TEST(history_is_trimmed),
        TEST(each_run_starts_once_on_a_rough_network),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
