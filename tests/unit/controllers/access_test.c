/* Who gets in: the bindings of the configuration, and the certificates of the host's users. */
#include "contract/access.h"
#include "net/certificate.h"
#include "support/keeping.h"
#include "support/requests.h"
#include "tenant/pki/logins.h"

#define OWN(name) key_join(WORLD_HOST_NAMESPACE, name)
#define ADMINS "sublet:access:cluster-admin"

static const json_t *config;
static int64_t revoked_before;
static struct logins logins;

static void start_controllers(void)
{
    struct controllers controllers = keeping_controllers();

    controllers.config = config;
    controllers.revoked_before = revoked_before;
    access_bindings_start(&controllers);
    revocation_start(&controllers);
}

static json_t *names_in(enum side side, const struct resource *resource, const char *key)
{
    return js_select(world_get(side, resource, key), "subjects[].name");
}

static void bindings_follow_the_configuration_and_are_repaired(void **state UNUSED)
{
    EACH_SEED (seed, 0, KEEPING_SEEDS - 1) {
        config = J("{'access':{'hostUsersRole':'view','roles':["
                   "{'clusterRole':'view','groups':['ops']},"
                   "{'clusterRole':'edit','namespace':'shop','users':['host:ann']}]}}");
        keeping_begin(seed, start_controllers, NULL);
        keeping_put(&RES_CLUSTER_ROLE_BINDINGS, "theirs", "'subjects':[]");
        world_settle();
        expect_text("no namespace yet", keeping_names(&RES_ROLE_BINDINGS), "");
        keeping_put(&RES_NAMESPACES, "shop", "'spec':{}");
        keeping_put(&RES_CLUSTER_ROLE_BINDINGS, ADMINS, "'roleRef':{'name':'view'}");
        world_patch(TENANT, &RES_CLUSTER_ROLE_BINDINGS, "sublet:access:view", J("{'subjects':[]}"));
        world_expect_quiet("bound");
        expect_text("role",
                    js_str(world_get(TENANT, &RES_CLUSTER_ROLE_BINDINGS, ADMINS), "roleRef.name"),
                    "cluster-admin");
        expect_json("view", names_in(TENANT, &RES_CLUSTER_ROLE_BINDINGS, "sublet:access:view"),
                    "['sublet:host-users','ops']");
        expect_json("edit", names_in(TENANT, &RES_ROLE_BINDINGS, "shop/sublet:access:edit"),
                    "['host:ann']");

        config = J("{}");
        world_restart();
        world_expect_quiet("withdrawn");
        expect_text("cluster-wide", keeping_names(&RES_CLUSTER_ROLE_BINDINGS), ADMINS " theirs");
        expect_text("namespaced", keeping_names(&RES_ROLE_BINDINGS), "");
        world_end();
    }
}

static void a_revocation_removes_only_the_earlier_accounts_of_roles(void **state UNUSED)
{
    const char *label =
        "'metadata':{'labels':{'" ROLE_ACCOUNTS_LABEL "':'" ROLE_ACCOUNTS_MANAGER "'}}";

    config = J("{}");
    keeping_begin(0, start_controllers, NULL);
    keeping_put(&RES_SERVICE_ACCOUNTS, "kube-system/earlier", "%s", label);
    keeping_put(&RES_SERVICE_ACCOUNTS, "kube-system/other", "'secrets':[]");
    world_run_for(MINUTE);
    revoked_before = clock_now() - SECOND;
    keeping_put(&RES_SERVICE_ACCOUNTS, "kube-system/later", "%s", label);
    world_restart();
    world_expect_quiet("revoked");
    expect_text("accounts", keeping_names(&RES_SERVICE_ACCOUNTS), "later other");
    revoked_before = 0;
    world_end();
}

static void start_logins(void)
{
    logins.host = world.host;
    logins_start(&logins, world.executor);
}

static const char *name_in_answer(const char *name)
{
    const json_t *stored = js_entry(world_get(HOST, &RES_SECRETS, OWN(name)), "data", "tls.crt");
    AUTO_IDENTITY struct identity own =
        identity_parse(text_unbase64(js_str(stored, ""), NULL), NULL);

    return own.cert ? js_join(certificate_subject(own.cert, NID_commonName), " ") : "";
}

static void a_certificate_is_shown_only_to_the_user_that_it_names(void **state UNUSED)
{
    const char *long_name = scratch_printf("https://login.example.com#%080d", 7);

    config = J("{'access':{'lifetime':'1h'}}");
    logins = (struct logins){.name = "blue", .config = &config, .ca_pem = "ca"};
    make_authority(&logins.authority.cert, &logins.authority.key);
    EACH_SEED (seed, 0, 9) {
        world_begin(seed, start_logins);
        world_settle();
        world_patch(HOST, &RES_CONFIG_MAPS, OWN(LOGIN_REQUESTS),
                    J("{'data':{'a':'ann','b':'%s','c':'','d':'x\\ny','e':'ann ',"
                      "'f':'system:anonymous'}}",
                      long_name));
        world_settle();
        expect_text("ann", name_in_answer(login_secret_name("a", "ann")), "host:ann");
        expect_contains("long", name_in_answer(login_secret_name("b", long_name)), long_name);
        expect_json("reader",
                    names_in(HOST, &RES_ROLE_BINDINGS, OWN(login_secret_name("a", "ann"))),
                    "['ann']");
        assert_int_equal(json_array_size(world_list(HOST, &RES_SECRETS)), 2);
        assert_int_equal(js_len(world_get(HOST, &RES_CONFIG_MAPS, OWN(LOGIN_REQUESTS)), "data"), 0);
        world_run_for(2 * MINUTE);
        assert_int_equal(json_array_size(world_list(HOST, &RES_SECRETS)), 0);
        world_expect_quiet("answered");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bindings_follow_the_configuration_and_are_repaired),
        TEST(a_revocation_removes_only_the_earlier_accounts_of_roles),
        TEST(a_certificate_is_shown_only_to_the_user_that_it_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
