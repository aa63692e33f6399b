#include "node/plugin/device_choice.h"
#include "support/expect.h"

#define HELD(pod, init, ids) "{'pod':'" pod "','resource':'gpu','isInit':" init ",'ids':[" ids "]}"

static void a_container_gets_only_devices_that_are_free(void **state UNUSED)
{
    static const struct {
        const char *name, *held;
        int count;
        const char *preferred, *want;
    } rows[] = {
        {"the first", "", 2, "", "['a','b']"},
        {"not another pod's", "'1':" HELD("q", "true", "'a'"), 2, "", "['b','c']"},
        {"not a neighbour's", "'1':" HELD("p", "false", "'b'"), 2, "", "['a','c']"},
        {"too few", "'1':" HELD("q", "false", "'a','c'"), 2, "", NULL},
        {"another resource's IDs", "'1':{'pod':'q','resource':'nic','ids':['a']}", 1, "", "['a']"},
        {"an init container's first", "'1':" HELD("p", "true", "'c'"), 2, "'b'", "['c','b']"},
        {"no more of those than it asks", "'1':" HELD("p", "true", "'b','c'"), 1, "", "['b']"},
        {"those only once", "'1':" HELD("p", "true", "'c'") ",'2':" HELD("p", "false", "'c'"), 1,
         "", "['a']"},
        {"not one that has failed", "'1':" HELD("p", "true", "'x'"), 1, "", "['a']"},
        {"the plugin's choice", "", 2, "'c','b'", "['c','b']"},
        {"but none that is taken, unknown or repeated", "'1':" HELD("q", "false", "'a'"), 2,
         "'a','x','c','c'", "['c','b']"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *offer =
            device_offer(J("{%s}", rows[i].held), "p", "gpu", J("['a','b','c']"), rows[i].count);

        expect_json(rows[i].name, offer ? device_pick(offer, J("[%s]", rows[i].preferred)) : NULL,
                    rows[i].want);
    }
}

static void the_containers_own_settings_win_over_a_grant(void **state UNUSED)
{
    json_t *config = J("{'envs':[{'key':'A','value':'own'}],'annotations':{'a':'own'},"
                       "'mounts':[{'container_path':'/a','host_path':'/own'}]}");

    device_grant_add(config, J("{'envs':[{'key':'A','value':'x'},{'key':'B','value':'x'}],"
                               "'annotations':{'a':'x','b':'x'},'cdi_devices':[{'name':'v/c=1'}],"
                               "'mounts':[{'container_path':'/a','host_path':'/x'}],"
                               "'devices':[{'container_path':'/dev/x'}]}"));
    expect_json("merged", config,
                "{'envs':[{'key':'A','value':'own'},{'key':'B','value':'x'}],"
                "'annotations':{'a':'own','b':'x'},'cdi_devices':[{'name':'v/c=1'}],"
                "'mounts':[{'container_path':'/a','host_path':'/own'}],"
                "'devices':[{'container_path':'/dev/x'}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_container_gets_only_devices_that_are_free),
        TEST(the_containers_own_settings_win_over_a_grant),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
