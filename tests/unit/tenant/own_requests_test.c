/* The requests of a tenant's own pod, awake and asleep. */
#include "spec/objects.h"
#include "support/world.h"
#include "tenant/own_requests.h"

#define KEY WORLD_HOST_NAMESPACE "/sublet-0"
#define AWAKE "{'cpu':'50m','memory':'256Mi'}"

static struct own_requests requests;
static const json_t *settings;

static void start(void)
{
    requests = (struct own_requests){world.host, "sublet-0", requests.pod_uid,
                                     js_get(settings, "pod.resources.requests"),
                                     objects_requests_asleep(settings)};
    own_requests_start(&requests, world.executor);
}

static void begin(uint64_t seed, const char *given, const char *present)
{
    settings = settings_complete(J("%s", given));
    requests.pod_uid = "";
    world_begin(seed, start);
    requests.pod_uid = obj_uid(world_put(
        HOST, &RES_PODS,
        J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'sublet-0'},'spec':{"
          "'containers':[{'name':'sublet','resources':{'requests':%s}}]}}",
          present)));
    world_settle();
    expect_text("awake", world_take_writes(), "");
    own_requests_set_asleep(&requests, true);
    world_settle();
}

static void expect_requests(const char *name, const char *want)
{
    const json_t *pod = world_get(HOST, &RES_PODS, KEY);

    expect_json(name, json_array_get(js_select(pod, "spec.containers[].resources.requests"), 0),
                want);
}

static void they_fall_asleep_and_rise_on_a_wake_or_a_restart(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        begin(seed, "{}", AWAKE);
        expect_requests("asleep", "{'cpu':'5m','memory':'16Mi'}");
        if (seed % 2)
            world_restart();
        else
            own_requests_set_asleep(&requests, false);
        world_expect_quiet("woken");
        expect_requests("awake", AWAKE);
        world_end();
    }
}

static void others_amounts_and_a_guaranteed_pod_stay(void **state UNUSED)
{
    begin(0, "{}", "{'cpu':'70m','memory':'256Mi'}");
    expect_requests("another's", "{'cpu':'70m','memory':'16Mi'}");
    world_end();

    begin(0, "{'pod':{'resources':{'limits':" AWAKE "}}}", AWAKE);
    expect_text("guaranteed", world_take_writes(), "");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(they_fall_asleep_and_rise_on_a_wake_or_a_restart),
        TEST(others_amounts_and_a_guaranteed_pod_stay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
