/* When a tenant hibernates, and what becomes of its pods. */
#include "model/hibernation.h"
#include "support/sync_fixture.h"

/* Each word of a script is a time of day in UTC, on a Tuesday in January, and what happens then:
 * "r" for a request, "+" if the tenant must be hibernating, and "-" if it must not. */
static void it_follows_the_idle_time_and_the_schedules(void **state UNUSED)
{
    static const struct {
        const char *name;
        int hours;
        const char *start, *end, *script;
    } rows[] = {
        {"off", 0, NULL, NULL, "23:00-"},
        {"idle", 2, NULL, NULL, "01:00r 02:59- 03:00+ 09:00r 09:00- 10:59- 11:00+"},
        {"evenings, in Berlin", 0, "0 19 * * *", NULL, "17:59- 18:00+ 20:00r 23:59-"},
        {"somebody is at work", 0, "0 19 * * *", NULL, "17:58r 18:00- 18:02r 18:06- 18:07+"},
        {"the morning comes first", 0, "0 3 * * *", "2 3 * * *", "01:59r 02:01- 02:30-"},
        {"mornings", 1, NULL, "30 7 * * *", "06:29+ 06:30- 07:29- 07:30+"},
    };
    struct zone *berlin = zone_load("Europe/Berlin", &(struct err){0});

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct cron start = {0}, end = {0};
        struct err err;
        const struct hibernation_rules rules = {
            rows[i].hours * HOUR,
            rows[i].start && cron_parse(&start, rows[i].start, &err) ? &start : NULL,
            rows[i].end && cron_parse(&end, rows[i].end, &err) ? &end : NULL};
        int64_t next = clock_parse("2030-01-01T00:00:00Z");
        struct hibernation_state is = {.used_at = next, .reviewed_at = next};

        start.zone = end.zone = berlin;
        for (const char *rest = rows[i].script, *word; (word = text_next(&rest, ' '));) {
            int64_t now = clock_parse(scratch_printf("2030-01-01T%.5s:00Z", word));

            while (next <= now)
                next = hibernation_advance(&rules, &is, next);
            if (word[5] == 'r') {
                next = is.is_on ? now : next;
                hibernation_note_request(&is, now);
            } else if (is.is_on != (word[5] == '+')) {
                fail_msg("%s: %s", rows[i].name, word);
            }
        }
    }
    free(berlin);
}

static void set_hibernating(bool is_on, bool loses_caches)
{
    sync_is_hibernating = is_on;
    sync_hibernated_until = clock_now();
    if (loses_caches) {
        world_restart();
    } else {
        world_sleep();
        world_wake();
    }
    world_settle();
}

static void start_pod(const char *name, const char *fields)
{
    sync_put_pod(name, fields);
    world_settle();
    world_patch(HOST, &RES_PODS, sync_host_key(name),
                J("{'spec':{'nodeName':'n1'},'status':{'phase':'Running','startTime':'%s'}}",
                  clock_format(clock_now())));
    world_settle();
}

static void end_copies(void)
{
    JS_EACH (copy, world_list(HOST, &RES_PODS))
        if (obj_deleting(copy))
            world_delete(HOST, &RES_PODS, obj_key(copy), 0);
    world_settle();
}

static void only_copies_go_and_a_bare_pod_comes_back(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        sync_is_hibernating = false;
        sync_hibernated_until = 0;
        sync_begin(seed, NULL);
        start_pod("bare", "{'spec':{'restartPolicy':'Always'}}");
        start_pod("job", "{'spec':{'restartPolicy':'Never'}}");
        start_pod("owned", "{'metadata':{'ownerReferences':[{'controller':true,'uid':'u'}]},"
                           "'spec':{'restartPolicy':'Always'}}");

        const json_t *before = world_list(TENANT, &RES_PODS);
        set_hibernating(true, seed % 2);
        assert_true(obj_deleting(sync_copy(&RES_PODS, "bare")));
        assert_false(obj_deleting(sync_copy(&RES_PODS, "job")));
        /* Otherwise it ends while the copies are still stopping. */
        if (seed % 3) {
            end_copies();
            world_expect_quiet("hibernating");
        }
        assert_true(json_equal(world_list(TENANT, &RES_PODS), before));
        sync_put_pod("new", "{}");
        world_settle();
        assert_null(sync_copy(&RES_PODS, "new"));

        set_hibernating(false, seed % 2);
        end_copies();
        assert_null(world_get(TENANT, &RES_PODS, "ns/owned"));
        assert_non_null(sync_copy(&RES_PODS, "new"));
        assert_non_null(sync_copy(&RES_PODS, "bare"));
        assert_false(obj_deleting(sync_copy(&RES_PODS, "bare")));
        world_expect_quiet("back");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_follows_the_idle_time_and_the_schedules),
        TEST(only_copies_go_and_a_bare_pod_comes_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
