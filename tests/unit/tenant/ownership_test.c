/* Which state may be served against the host's objects, and the stamps that tell. */
#include "support/world.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "tenant/owner/record.h"

#define RECORD "{'epoch':2,'place':'b','revision':100,'storage':'here'}"
#define HELD "[{'epoch':1,'place':'a'},{'epoch':2,'place':'b'}]"
#define ABSENT "absent"
#define SILENT "silent"

static const json_t *front_with(const char *record)
{
    json_t *front = json_object();

    if (!text_among(record, ABSENT " " SILENT))
        obj_set_annotation(front, ANNOTATION_SERVED_BY, text_replace(record, "'", "\""));
    return text_eq(record, ABSENT) ? NULL : front;
}

static void each_state_gets_its_verdict(void **state UNUSED)
{
    static const struct {
        const char *name, *record;
        struct stamp newest;
        const char *held;
        int64_t revision;
        enum owner_verdict want;
        const char *is;
    } rows[] = {
        {"a new tenant", ABSENT, {0}, "[]", 0, OWNER_FIT, "empty"},
        {"a first start that failed", OWNER_NONE_YET, {0}, "[]", 0, OWNER_FIT, "empty"},
        {"an emptied folder", RECORD, {0}, "[]", 0, OWNER_EMPTY, "empty"},
        {"an emptied etcd", RECORD, {0}, HELD, 900, OWNER_EMPTY, "empty etcd"},
        {"emptied before there were records", SILENT, {0}, "[]", 0, OWNER_EMPTY, "empty"},
        {"empty beside pods", ABSENT, {2, 150}, "[]", 0, OWNER_EMPTY, "empty pods"},
        {"empty on purpose, beside claims", ABSENT, {2, 150}, "[]", 0, OWNER_FIT, "empty"},
        {"from before there were records", SILENT, {0}, "[]", 50, OWNER_FIT, "pods"},
        {"a restart", RECORD, {2, 150}, HELD, 150, OWNER_FIT, ""},
        {"one write behind", RECORD, {2, 150}, HELD, 149, OWNER_OLDER, ""},
        {"from before the epoch", RECORD, {1, 20}, HELD, 99, OWNER_OLDER, ""},
        {"high stamps of an earlier store", RECORD, {1, 5000}, HELD, 100, OWNER_FIT, ""},
        {"left behind by a move",
         RECORD,
         {0},
         "[{'epoch':1,'place':'a'}]",
         900,
         OWNER_SUPERSEDED,
         ""},
        {"the loser of a race",
         RECORD,
         {0},
         "[{'epoch':2,'place':'c'}]",
         900,
         OWNER_SUPERSEDED,
         ""},
        {"copied before there were records", RECORD, {0}, "[]", 900, OWNER_SUPERSEDED, ""},
        {"a crash before the record",
         RECORD,
         {2, 150},
         "[{'epoch':2,'place':'b'},{'epoch':3,'place':'c'}]",
         150,
         OWNER_FIT,
         ""},
        {"a lost record", ABSENT, {2, 150}, HELD, 150, OWNER_FIT, ""},
        {"a lost record, and older", ABSENT, {2, 150}, HELD, 149, OWNER_OLDER, ""},
        {"a lost record, and superseded", ABSENT, {3, 150}, HELD, 900, OWNER_OLDER, ""},
        {"a new replica", RECORD, {2, 150}, "[]", 150, OWNER_FIT, "etcd"},
        {"a new replica, and a lost record", ABSENT, {2, 150}, "[]", 150, OWNER_FIT, "etcd"},
        {"etcd's own backup", RECORD, {2, 150}, HELD, 120, OWNER_OLDER, "etcd"},
        {"what a move left in etcd",
         RECORD,
         {2, 150},
         HELD,
         900,
         OWNER_SUPERSEDED,
         "etcd elsewhere"},
        {"a restore", RECORD, {2, 150}, "[]", 10, OWNER_FIT, "restored elsewhere"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *is = rows[i].is;
        const struct owner_traces traces = {front_with(rows[i].record), text_among("pods", is),
                                            rows[i].newest};
        const struct owner_candidate candidate = {
            J("%s", rows[i].held),   text_among("elsewhere", is) ? "there" : "here",
            rows[i].revision,        text_among("etcd", is),
            text_among("empty", is), text_among("restored", is)};
        int64_t next = owner_next_epoch(&traces, &candidate);

        if (owner_judge(&traces, &candidate) != rows[i].want)
            fail_msg("%s: verdict %d", rows[i].name, owner_judge(&traces, &candidate));
        assert_true(next > traces.newest.epoch &&
                    next > js_int(owner_record(traces.front), "epoch"));
    }
}

static void a_malformed_stamp_counts_as_none(void **state UNUSED)
{
    const char *texts = "7 . x.1 1.x -1.5 9223372036854775807.1 1.99999999999999999999";

    for (const char *text; (text = text_next(&texts, ' '));) {
        json_t *copy = json_object();

        obj_set_annotation(copy, ANNOTATION_REVISION, text);
        assert_int_equal(stamp_of(copy).epoch, 0);
    }
}

static struct syncer syncer;
static unsigned attempts;

static const char *stamp(void *arg UNUSED, const json_t *object UNUSED, const json_t *subject)
{
    return scratch_printf("1.%s", js_str(subject, "metadata.resourceVersion"));
}

static void plan_copy(struct plan *plan, void *context UNUSED, const char *key)
{
    struct cache *copies = cluster_cache(world.host, &RES_CONFIG_MAPS);
    const json_t *original = cache_get(cluster_cache(world.tenant, &RES_CONFIG_MAPS), key);
    json_t *wanted = copy_new(&syncer, &RES_CONFIG_MAPS, original);

    js_copy_fields(wanted, original, "data");
    copy_plan(plan, &syncer, copies, cache_get(copies, obj_key(wanted)), wanted, "data", original);
}

static void start(void)
{
    struct reconciler *reconciler = reconciler_new(world.executor, "sublet", plan_copy, NULL);

    syncer = (struct syncer){.host = world.host, .name = "blue", .store = "store"};
    executor_set_stamp(world.executor, ANNOTATION_REVISION, stamp, NULL);
    reconciler_watch(reconciler, cluster_cache(world.tenant, &RES_CONFIG_MAPS), NULL);
    reconciler_needs(reconciler, cluster_cache(world.host, &RES_CONFIG_MAPS));
}

static const json_t *put_original(void)
{
    return world_put(TENANT, &RES_CONFIG_MAPS,
                     J("{'metadata':{'namespace':'ns','name':'a'},'data':{'n':'1'}}"));
}

static void expect_stamp_of(const json_t *original)
{
    const json_t *copy = world_get(HOST, &RES_CONFIG_MAPS, syncer_host_key(&syncer, "ns/a"));

    expect_text("stamp", obj_annotation(copy, ANNOTATION_REVISION), stamp(NULL, NULL, original));
}

static void a_stamp_goes_with_each_write_and_causes_none(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < 10; seed++) {
        world_begin(seed, start);
        const json_t *original = put_original();
        world_settle();
        expect_stamp_of(original);

        original = world_patch(TENANT, &RES_CONFIG_MAPS, "ns/a", J("{'data':{'n':'2'}}"));
        world_settle();
        expect_stamp_of(original);

        world_take_writes();
        world_patch(TENANT, &RES_CONFIG_MAPS, "ns/a", J("{'metadata':{'labels':{'a':'b'}}}"));
        world_settle();
        expect_text("a change that is not copied", world_take_writes(), "");
        world_expect_quiet("stamped");
        expect_stamp_of(original);
        world_end();
    }
}

static void refuse_creates(struct world_request *request)
{
    if (request->side == HOST && text_eq(request->method, "POST")) {
        attempts++;
        request->status = 403;
        request->message = "no";
    }
}

static void a_refused_write_still_backs_off(void **state UNUSED)
{
    world_begin(0, start);
    world.hook = refuse_creates;
    put_original();
    world_run_for(MINUTE);
    assert_in_range(attempts, 5, 10);
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_state_gets_its_verdict),
        TEST(a_malformed_stamp_counts_as_none),
        TEST(a_stamp_goes_with_each_write_and_causes_none),
        TEST(a_refused_write_still_backs_off),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
