/* What a node gives up when it runs short. */
#include "kube/object.h"
#include "node/container/image_gc.h"
#include "node/resources/eviction_rank.h"
#include "node/resources/threshold.h"
#include "support/expect.h"

static void thresholds_are_amounts_or_shares(void **state UNUSED)
{
    static const char *const malformed[] = {"memory.available",
                                            "memory.available<",
                                            "memory.available>1",
                                            "<1",
                                            "memory.available<-1",
                                            "nodefs.available<101%",
                                            "cpu<1",
                                            "pid.available<1e30"};
    const json_t *survey = J("{'signals':{'nodefs.available':{'capacity':2000}}}");
    const json_t *thresholds = thresholds_parse("memory.available<1Ki, nodefs.available<2.5%");

    assert_int_equal(threshold_level(thresholds, survey, "memory.available"), 1024);
    assert_int_equal(threshold_level(thresholds, survey, "nodefs.available"), 50);
    assert_int_equal(threshold_level(thresholds, survey, "pid.available"), 0);
    assert_int_equal(json_object_size(thresholds_parse(THRESHOLDS_USUAL)), 5);
    for (size_t i = 0; i < COUNT(malformed); i++)
        expect_json(malformed[i], thresholds_parse(malformed[i]), NULL);
}

static void victims_go_by_excess_then_priority_then_size(void **state UNUSED)
{
    static const struct {
        const char *name;
        int priority, requested, used;
    } in_order[] = {
        {"far over", 0, 10, 90},
        {"a little over", 0, 500, 510},
        {"over, but important", 9, 0, 999},
        {"within, unimportant", -1, 100, 1},
        {"just within", 0, 100, 100},
        {"well within", 0, 900, 200},
    };
    json_t *pods = json_array(), *usage = json_object();

    for (size_t i = COUNT(in_order); i--;) {
        json_array_insert(pods, json_array_size(pods) / 2,
                          J("{'metadata':{'uid':'%s'},'spec':{'priority':%d,'containers':"
                            "[{'name':'c','resources':{'requests':{'memory':'%d'}}}]}}",
                            in_order[i].name, in_order[i].priority, in_order[i].requested));
        json_object_set(usage, in_order[i].name,
                        J("{'containers':{'c':{'memory':%d}}}", in_order[i].used));
    }
    for (size_t i = 0; i < COUNT(in_order); i++) {
        const json_t *victim = eviction_rank_first(pods, usage, "memory");

        expect_text("next", obj_uid(victim), in_order[i].name);
        JS_EACH (pod, pods)
            if (pod == victim)
                json_array_remove(pods, pod_index);
    }
    assert_null(eviction_rank_first(pods, usage, "memory"));
}

static void each_limit_on_the_disk_has_its_message(void **state UNUSED)
{
    static const struct {
        int first, second, volume;
        const char *want;
    } rows[] = {
        {1024, 1024, 0, NULL},
        {0, 0, 501, "Usage of EmptyDir volume \"v\" exceeds the limit \"500\". "},
        {1000, 1000, 49,
         "Pod ephemeral local storage usage exceeds the total limit of containers 2Ki. "},
        {0, 1025, 0, "Container b exceeded its local ephemeral storage limit \"1Ki\". "},
    };
    const char *limit = "'resources':{'limits':{'ephemeral-storage':'1Ki'}}";
    const json_t *pod =
        J("{'metadata':{'uid':'u'},'spec':{'containers':[{'name':'a',%s},"
          "{'name':'b',%s}],'volumes':[{'name':'v','emptyDir':{'sizeLimit':'500'}}]}}",
          limit, limit);

    assert_true(eviction_rank_has_disk_limit(pod));
    assert_false(eviction_rank_has_disk_limit(J("{'spec':{'volumes':[{'emptyDir':{}}]}}")));
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(
            "message",
            eviction_rank_over_limit(pod, J("{'u':{'containers':{'a':{'disk':%d},'b':{'disk':%d}},"
                                            "'volumes':{'v':%d}}}",
                                            rows[i].first, rows[i].second, rows[i].volume)),
            rows[i].want);
}

static void images_go_least_recently_used_first(void **state UNUSED)
{
    const json_t *images = J("[{'id':'newer','size':10},{'id':'in use','size':10},"
                             "{'id':'older','size':10},{'id':'pinned','pinned':true},"
                             "{'id':'sandbox','repo_tags':['example.com/pause:3']}]");
    const json_t *used = J("{'newer':5,'older':4,'in use':9,'pinned':1,'sandbox':1}");

    expect_json("none", image_gc_choose(images, used, 8, "pause:3", 0), "[]");
    expect_json("enough", image_gc_choose(images, used, 8, "pause:3", 10), "['older']");
    expect_json("all", image_gc_choose(images, used, 8, "example.com/pause:3", INT64_MAX),
                "['older','newer']");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(thresholds_are_amounts_or_shares),
        TEST(victims_go_by_excess_then_priority_then_size),
        TEST(each_limit_on_the_disk_has_its_message),
        TEST(images_go_least_recently_used_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
