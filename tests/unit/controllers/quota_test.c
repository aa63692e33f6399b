#include "contract/device_api.h"
#include "support/keeping.h"

#define QUOTAS (&RES_RESOURCE_QUOTAS)
#define CPU(amount) "{'name':'c','resources':{'requests':{'cpu':'" amount "'}}}"
#define SIDECAR(amount)                                                                            \
    "{'name':'s','restartPolicy':'Always','resources':{'requests':{'cpu':'" amount "'}}}"
#define GPUS "gpu.deviceclass.resource.k8s.io/devices"
#define OF_CLASS(class, more) "{'deviceClassName':'" class "'," more "}"
#define REQUESTS(list) "'spec':{'devices':{'requests':[" list "]}}"
#define SELECTOR(scope, test)                                                                      \
    ",'scopeSelector':{'matchExpressions':[{'scopeName':'" scope "','operator':" test "}]}"

static void start(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.caches = all_caches_start(&controllers);
    quota_start(&controllers);
}

static const json_t *used(void)
{
    return js_get(world_get(TENANT, QUOTAS, "ns/q"), "status.used");
}

static void each_object_costs_what_upstream_charges(void **state UNUSED)
{
    static const struct {
        const char *name, *key, *scopes;
        const struct resource *kind;
        const char *object, *want;
    } rows[] = {
        {"containers add up", "cpu", "", &RES_PODS,
         "'spec':{'containers':[" CPU("1") "," CPU("500m") "]}", "1500m"},
        {"the largest init step", "requests.cpu", "", &RES_PODS,
         "'spec':{'initContainers':[" SIDECAR("1") "," CPU("3") "],'containers':[" CPU("1") "]}",
         "4"},
        {"a sidecar stays", "cpu", "", &RES_PODS,
         "'spec':{'initContainers':[" SIDECAR("1") "],'containers':[" CPU("1") "]}", "2"},
        {"devices add up", GPUS, "", &RES_RESOURCE_CLAIMS,
         REQUESTS("{'exactly':" OF_CLASS("gpu", "'count':2") "},{'exactly':" OF_CLASS(
             "gpu", "'allocationMode':'All'") "}"),
         "34"},
        {"the largest alternative of the class", GPUS, "", &RES_RESOURCE_CLAIMS,
         REQUESTS("{'firstAvailable':[" OF_CLASS("gpu", "'count':2") "," OF_CLASS(
             "gpu", "'count':3") "," OF_CLASS("tpu", "'count':9") "]}"),
         "3"},
        {"overhead", "cpu", "", &RES_PODS,
         "'spec':{'overhead':{'cpu':'1'},'containers':[" CPU("1") "]}", "2"},
        {"no limit, no overhead", "limits.cpu", "", &RES_PODS, "'spec':{'overhead':{'cpu':'1'}}",
         "0"},
        {"pod-level", "cpu", "", &RES_PODS,
         "'spec':{'resources':{'requests':{'cpu':'5'}},'containers':[" CPU("1") "]}", "5"},
        {"shrinking", "cpu", "", &RES_PODS,
         "'spec':{'containers':[" CPU("1") "]},'status':{'containerStatuses':[" CPU("2") "]}", "2"},
        {"extended", "requests.a.b/gpu", "", &RES_PODS,
         "'spec':{'containers':[{'resources':{'requests':{'a.b/gpu':'2'}}}]}", "2"},
        {"finished", "pods", "", &RES_PODS, "'status':{'phase':'Failed'}", "0"},
        {"finished but stored", "count/pods", "", &RES_PODS, "'status':{'phase':'Failed'}", "1"},
        {"stuck terminating", "pods", "", &RES_PODS,
         "'metadata':{'deletionTimestamp':'2030-01-01T00:00:01Z','deletionGracePeriodSeconds':1}",
         "0"},
        {"an endless grace period", "pods", "", &RES_PODS,
         "'metadata':{'deletionTimestamp':'2030-01-01T00:00:01Z',"
         "'deletionGracePeriodSeconds':9223372036854775807}",
         "1"},
        {"in scope", "pods", ",'scopes':['Terminating']", &RES_PODS,
         "'spec':{'activeDeadlineSeconds':1}", "1"},
        {"out of scope", "pods", ",'scopes':['BestEffort']", &RES_PODS, "'spec':{}", "0"},
        {"class", "pods", SELECTOR("PriorityClass", "'In','values':['a']"), &RES_PODS,
         "'spec':{'priorityClassName':'a'}", "1"},
        {"no class", "pods", SELECTOR("PriorityClass", "'NotIn','values':['a']"), &RES_PODS,
         "'spec':{}", "1"},
        {"a pod's scope", "count/services", SELECTOR("PriorityClass", "'DoesNotExist'"),
         &RES_SERVICES, "'spec':{}", "0"},
        {"node ports", "services.nodeports", "", &RES_SERVICES,
         "'spec':{'type':'NodePort','ports':[{},{}]}", "2"},
        {"only named node ports", "services.nodeports", "", &RES_SERVICES,
         "'spec':{'type':'LoadBalancer','allocateLoadBalancerNodePorts':false,"
         "'ports':[{'nodePort':1},{}]}",
         "1"},
        {"storage", "a.storageclass.storage.k8s.io/requests.storage", "", &RES_CLAIMS,
         "'spec':{'storageClassName':'a','resources':{'requests':{'storage':'1Gi'}}}", "1Gi"},
        {"old name", "secrets", "", &RES_SECRETS, "'data':{}", "1"},
        {"custom kind", "count/widgets.example.com", "", &RES_WIDGETS, "'spec':{}", "1"},
        {"unknown kind", "count/things.example.com", "", &RES_WIDGETS, "'spec':{}", ""},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        keeping_begin(0, start, NULL);
        keeping_put(rows[i].kind, "ns/x", "%s", rows[i].object);
        keeping_put(rows[i].kind, "other/x", "%s", rows[i].object);
        keeping_put(QUOTAS, "ns/q", "'spec':{'hard':{'%s':'9'}%s}", rows[i].key, rows[i].scopes);
        world_expect_quiet(rows[i].name);
        expect_text(rows[i].name, js_str(json_object_get(used(), rows[i].key), ""), rows[i].want);
        world_end();
    }
}

static void what_admission_counted_stands_until_things_are_calm(void **state UNUSED)
{
    keeping_begin(0, start, NULL);
    keeping_put(QUOTAS, "ns/q", "'spec':{'hard':{'pods':'9'}}");
    world_run_for(MINUTE);
    world_take_writes();
    world_patch(TENANT, QUOTAS, "ns/q", J("{'status':{'used':{'pods':'1'}}}"));
    world_run_for(2 * SECOND);
    keeping_put(&RES_PODS, "ns/p", "'spec':{}");
    world_run_for(HOUR);
    expect_text("a pod that was stored", world_take_writes(), "");
    world_patch(TENANT, QUOTAS, "ns/q", J("{'status':{'used':{'pods':'2'}}}"));
    world_run_for(HOUR);
    expect_text("one that was not", world_take_writes(), "PATCH tenant resourcequotas ns/q/status");
    world_delete(TENANT, &RES_PODS, "ns/p", 0);
    world_run_for(SECOND);
    expect_json("released at once", used(), "{'pods':'0'}");
    world_end();
}

static void any_history_ends_with_the_true_count(void **state UNUSED)
{
    EACH_SEED (round, 1, KEEPING_SEEDS) {
        SCRATCH;
        uint64_t seed = round;

        keeping_begin(round, start, NULL);
        for (int step = 0; step < 40; step++) {
            const struct resource *kind = seeded_below(&seed, 2) ? &RES_PODS : &RES_WIDGETS;
            const char *key = scratch_printf("ns/x%u", seeded_below(&seed, 6));

            if (seeded_below(&seed, 3))
                keeping_put(kind, key, "'spec':{'containers':[" CPU("1") "]}");
            else
                world_delete(TENANT, kind, key, 0);
            if (step == (int)(round % 40))
                keeping_put(QUOTAS, "ns/q",
                            "'spec':{'hard':{'cpu':'9','count/widgets.example.com':'9'}}");
            world_run_for(seeded_below(&seed, 200));
        }
        world_run_for(20 * SECOND);
        expect_json("used", used(),
                    scratch_printf("{'cpu':'%zu','count/widgets.example.com':'%zu'}",
                                   json_array_size(world_list(TENANT, &RES_PODS)),
                                   json_array_size(world_list(TENANT, &RES_WIDGETS))));
        world_expect_quiet("churned");
        world_end();
    }
}

static void claims_count_as_the_extended_resource_of_their_class(void **state UNUSED)
{
    keeping_begin(0, start, NULL);
    keeping_put(QUOTAS, "ns/q", "'spec':{'hard':{'requests.a.test/gpu':'9'}}");
    keeping_put(&RES_PODS, "ns/p",
                "'spec':{'containers':[{'resources':{'requests':{'a.test/gpu':'1'}}}]}");
    keeping_put(&RES_RESOURCE_CLAIMS, "ns/for-p",
                "'metadata':{'annotations':{'resource.kubernetes.io/extended-resource-claim':"
                "'true'}}," REQUESTS("{'exactly':" OF_CLASS("gpu", "'count':1") "}"));
    keeping_put(&RES_RESOURCE_CLAIMS, "ns/own",
                REQUESTS("{'exactly':" OF_CLASS("gpu", "'count':2") "}"));
    world_run_for(MINUTE);
    expect_json("unrelated", used(), "{'requests.a.test/gpu':'1'}");
    keeping_put(&RES_DEVICE_CLASSES, "gpu", "'spec':{'extendedResourceName':'a.test/gpu'}");
    world_settle();
    expect_json("related", used(), "{'requests.a.test/gpu':'3'}");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_object_costs_what_upstream_charges),
        TEST(claims_count_as_the_extended_resource_of_their_class),
        TEST(what_admission_counted_stands_until_things_are_calm),
        TEST(any_history_ends_with_the_true_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
