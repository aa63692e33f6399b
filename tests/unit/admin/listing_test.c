/* What `list` makes of the host's objects. */
#include "admin/listing.h"

#include "base/clock.h"
#include "spec/objects.h"
#include "support/expect.h"

#define BORN "2026-01-01T00:00:00Z"
#define READY "{'status':{'readyReplicas':1}}"
#define ASLEEP "{'state':'asleep','asleepSince':'" BORN "'}"
#define MANAGED "{'metadata':{'annotations':{'sublet.dev/virtual-cluster':'shop/blue'}}}"

/* Each is merged over the object that the settings make. */
struct row {
    const char *path, *want;
    const char *settings, *config_map, *set, *status, *quota, *pod, *cluster;
};

static json_t *list_of(const json_t *object, const char *changes)
{
    json_t *changed = js_merge_patch(object, J("%s", changes ? changes : "{}"));

    js_set_str(changed, "metadata.creationTimestamp", BORN);
    return text_eq(changes, "null") ? NULL : json_pack("[o]", changed);
}

static json_t *describe(const struct row *row)
{
    const json_t *made = objects_make(
        "blue", "ns", settings_complete(J("%s", row->settings ? row->settings : "{}")));
    const struct listing_objects objects = {
        list_of(js_find(made, "kind", "ConfigMap"), row->config_map),
        list_of(js_find(made, "kind", "StatefulSet"), row->set ? row->set : READY),
        J("[{'metadata':{'namespace':'ns','name':'sublet-status'},'data':%s}]",
          row->status ? row->status : "{'state':'awake'}"),
        list_of(J("{'metadata':{'namespace':'ns'}}"), row->pod),
        list_of(js_find(made, "kind", "ResourceQuota"), row->quota),
        list_of(J("{'metadata':{'namespace':'shop','name':'blue'}}"), row->cluster),
        J("{'ns':3,'other':4}"),
    };

    return json_array_get(listing_describe(&objects, clock_parse(BORN) + 2 * HOUR), 0);
}

static void each_column_comes_from_the_hosts_objects(void **state UNUSED)
{
    static const struct row rows[] = {
        {"pods", "[3]"},
        {"owner", "[]"},
        {"owner", "['ann']", "{'owner':'ann'}"},
        {"owner", "['shop']", .config_map = MANAGED},
        {"owner", "['ann']", "{'owner':'ann'}", MANAGED},
        {"labels", "[{'a':'1','b':'2'}]", "{'labels':{'a':'1'}}", MANAGED,
         .cluster = "{'metadata':{'labels':{'a':'0','b':'2'}}}"},
        {"labels", "[{}]", .cluster = "{'metadata':{'labels':{'of':'a-namesake'}}}"},
        {"asleepSince", "['" BORN "']", .status = ASLEEP},
        {"lastBackup", "['" BORN "']", .status = "{'lastBackup':'" BORN "'}"},
        {"asleepSince", "['" BORN "']",
         .status = "{'state':'hibernating','asleepSince':'" BORN "'}"},
        {"asleepSince", "[]", "{'paused':true}", .status = ASLEEP},
        {"quota", "[{'requests.memory':{'hard':'2Gi','percent':25,'used':'512Mi'}}]",
         .quota = "{'status':{'hard':{'requests.memory':'2Gi','a':'0','uncounted':'1'},"
                  "'used':{'requests.memory':'512Mi','a':'0'}}}"},
        {"quota", "[]", .quota = "null"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_json(rows[i].path, js_select(describe(&rows[i]), rows[i].path), rows[i].want);
}

static void problems_are_named_once_and_the_gravest_first(void **state UNUSED)
{
#define STUCK                                                                                      \
    "{'status':{'conditions':[{'type':'PodScheduled','status':'False','message':'no room'}]}}"
#define FULL "{'status':{'hard':{'cpu':'2','pods':'5'},'used':{'cpu':'2000m','pods':'6'}}}"
    static const struct row rows[] = {
        {"healthy", ""},
        {"nearly full", "", .quota = "{'status':{'hard':{'cpu':'2'},'used':{'cpu':'1999m'}}}"},
        {"full", "QuotaFull", .quota = FULL},
        {"several", "Unschedulable Expired QuotaFull", "{'ttl':'1h'}", .quota = FULL, .pod = STUCK},
        {"no backup", "BackupFailed", .status = "{'backupError':'the bucket is full'}"},
        {"time left", "", "{'ttl':'3h'}"},
        {"replicas", "ReplicasDown", .set = "{'spec':{'replicas':3},'status':{'readyReplicas':2}}"},
        {"half made", "Incomplete", .set = "null"},
        {"damaged", "UnreadableSettings", .config_map = "{'data':{'settings.json':'{'}}"},
        {"retained", "", .config_map = "{'metadata':{'name':'sublet-volumes'},'data':null}",
         .set = "null"},
        {"refused", "Forbidden", .config_map = MANAGED,
         .cluster = "{'status':{'phase':'Error','reason':'Forbidden'}}"},
        {"told twice", "Unschedulable", .config_map = MANAGED, .pod = STUCK,
         .cluster = "{'status':{'phase':'Error','reason':'Unschedulable'}}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i].path, js_join(js_select(describe(&rows[i]), "problems[].reason"), " "),
                    rows[i].want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_column_comes_from_the_hosts_objects),
        TEST(problems_are_named_once_and_the_gravest_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
