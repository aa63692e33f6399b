/* Three candidates for one Lease. Each has a way of its own to the server, which can be cut. */
#include "kube/election.h"
#include "support/world.h"

#define KEY "system/lock"

struct candidate {
    struct election *election;
    bool leading, resigned;
};

static struct candidate candidates[3];
static const char *unheard; /* whose writes never arrive */

static void on_change(void *arg, bool leading)
{
    ((struct candidate *)arg)->leading = leading;
}

static void stand(size_t index)
{
    election_free(candidates[index].election);
    candidates[index] = (struct candidate){election_new(
        &(struct election_options){world.host->client, "system", "lock",
                                   scratch_printf("c%zu", index), on_change, &candidates[index]})};
}

static void lose_requests(struct world_request *request)
{
    if (unheard && js_is(request->body, "spec.holderIdentity", unheard))
        request->status = 503;
}

static void start_nothing(void)
{
}

static void begin(uint64_t seed)
{
    world_begin(seed, start_nothing);
    world.hook = lose_requests;
    unheard = NULL;
    stand(0);
    world_run_for(SECOND);
    stand(1);
    stand(2);
}

static void end(void)
{
    for (size_t i = 0; i < COUNT(candidates); i++) {
        election_free(candidates[i].election);
        candidates[i].election = NULL;
    }
    world_end();
}

/* Fails if two ever lead at once. Returns for how long nobody did. */
static int64_t watch_for(int64_t duration)
{
    int64_t vacant = 0;

    for (int64_t passed = 0; passed < duration; passed += 100) {
        size_t leaders = 0;

        world_run_for(100);
        for (size_t i = 0; i < COUNT(candidates); i++) {
            assert_int_equal(candidates[i].leading, election_is_leader(candidates[i].election));
            leaders += candidates[i].leading;
        }
        assert_in_range(leaders, 0, 1);
        vacant += leaders ? 0 : 100;
    }
    return vacant;
}

static void test_the_first_leads_for_as_long_as_it_renews(void **state UNUSED)
{
    begin(0);
    assert_int_equal(watch_for(2 * MINUTE), 0);
    assert_true(candidates[0].leading);
    expect_text("holder", election_holder(candidates[1].election), "c0");
    end();
}

static void test_a_leader_that_is_cut_off_stops_well_before_another_starts(void **state UNUSED)
{
    begin(0);
    watch_for(5 * SECOND);
    unheard = "c0";
    assert_in_range(watch_for(30 * SECOND), 5 * SECOND, 10 * SECOND);
    assert_true(candidates[1].leading || candidates[2].leading);
    assert_int_equal(js_int(world_get(HOST, &RES_LEASES, KEY), "spec.leaseTransitions"), 1);
    end();
}

static void test_deleting_the_lease_makes_no_second_leader(void **state UNUSED)
{
    begin(0);
    watch_for(5 * SECOND);
    unheard = "c0";
    world_delete(HOST, &RES_LEASES, KEY, 0);
    assert_in_range(watch_for(30 * SECOND), 3 * SECOND, 10 * SECOND);
    end();
}

static void test_the_times_in_a_lease_are_not_believed(void **state UNUSED)
{
    begin(0);
    unheard = "c0";
    world_patch(HOST, &RES_LEASES, KEY,
                J("{'spec':{'holderIdentity':'slow','renewTime':'2001-01-01T00:00:00.000000Z'}}"));
    watch_for(14 * SECOND);
    assert_false(candidates[0].leading || candidates[1].leading || candidates[2].leading);
    watch_for(5 * SECOND);
    assert_true(candidates[1].leading || candidates[2].leading);
    end();
}

static void on_resigned(void *arg)
{
    ((struct candidate *)arg)->resigned = true;
}

static void test_resigning_hands_over_at_once(void **state UNUSED)
{
    begin(0);
    watch_for(5 * SECOND);
    election_resign(candidates[2].election, on_resigned);
    assert_int_equal(watch_for(5 * SECOND), 0);
    candidates[0].leading = false;
    election_resign(candidates[0].election, on_resigned);
    assert_in_range(watch_for(10 * SECOND), 0, 2100);
    assert_true(candidates[0].resigned && candidates[1].leading && candidates[2].resigned);
    end();
}

static void test_there_is_never_more_than_one_leader(void **state UNUSED)
{
    static const char *const victims[] = {"c0", "c1", "c2", NULL};

    EACH_SEED (round, 1, 20) {
        SCRATCH;
        uint64_t seed = round;

        begin(round);
        for (int step = 0; step < 12; step++) {
            unheard = victims[seeded_below(&seed, COUNT(victims))];
            watch_for(seeded_below(&seed, 25) * SECOND);
        }
        unheard = NULL;
        watch_for(30 * SECOND);
        assert_int_equal(watch_for(10 * SECOND), 0);
        end();
    }
}

static void plan_marker(struct plan *plan, void *context UNUSED, const char *key)
{
    struct cache *markers = cluster_cache(world.tenant, &RES_CONFIG_MAPS);

    if (!cache_has(markers, key))
        plan_create(plan, markers, obj_new(&RES_CONFIG_MAPS, key_namespace(key), key_name(key)));
}

static void test_a_guarded_executor_writes_only_while_it_leads(void **state UNUSED)
{
    begin(0);

    struct reconciler *marker = reconciler_new(world.executor, "marker", plan_marker, NULL);
    reconciler_needs(marker, cluster_cache(world.tenant, &RES_CONFIG_MAPS));
    executor_set_guard(world.executor, election_is_leader, candidates[1].election);
    reconciler_enqueue(marker, "ns/a");
    watch_for(10 * SECOND);
    assert_null(world_get(TENANT, &RES_CONFIG_MAPS, "ns/a"));
    election_resign(candidates[2].election, on_resigned);
    unheard = "c0";
    watch_for(MINUTE);
    assert_non_null(world_get(TENANT, &RES_CONFIG_MAPS, "ns/a"));
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_first_leads_for_as_long_as_it_renews),
        TEST(test_a_leader_that_is_cut_off_stops_well_before_another_starts),
        TEST(test_deleting_the_lease_makes_no_second_leader),
        TEST(test_the_times_in_a_lease_are_not_believed),
        TEST(test_resigning_hands_over_at_once),
        TEST(test_there_is_never_more_than_one_leader),
        TEST(test_a_guarded_executor_writes_only_while_it_leads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
