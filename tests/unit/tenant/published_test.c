/* What a tenant's pod publishes on the host. */
#include "contract/pod_contract.h"
#include "support/world.h"
#include "tenant/published.h"

#define OWN(name) WORLD_HOST_NAMESPACE "/" name
#define TARGETS                                                                                    \
    "{'publish':{'secrets':[{'name':'argo','format':'argocd','labels':{'env':'ci'}},{'name':'"     \
    "flux','format':'flux'}]}}"

static struct published published;
static const json_t *config;
static char first_cert[] = "first", second_cert[] = "second";

static void start(void)
{
    published = (struct published){
        .host = world.host,
        .name = "blue",
        .config = config,
        .is_pod = true,
        .server = "https://sublet.sublet-blue.svc",
        .kube_version = "1.34.3",
        .ca_pem = "ca",
        .cert_pem = published.cert_pem,
        .key_pem = first_cert,
        .asleep = published.asleep,
    };
    published_start(&published, world.executor);
}

static void begin(uint64_t seed, const char *settings)
{
    config = J("%s", settings);
    published = (struct published){.cert_pem = first_cert};
    world_begin(seed, start);
    world_settle();
}

static const char *published_text(const char *key, const char *field)
{
    return secret_text(world_get(HOST, &RES_SECRETS, key), field);
}

static void each_format_is_written_and_follows_a_renewal(void **state UNUSED)
{
    EACH_SEED (seed, 0, 19) {
        begin(seed, TARGETS);
        expect_contains("admin", published_text(OWN(POD_ADMIN_SECRET), POD_ADMIN_SECRET),
                        "server: https://sublet.sublet-blue.svc\n");
        expect_json("labels", js_get(world_get(HOST, &RES_SECRETS, OWN("argo")), "metadata.labels"),
                    "{'argocd.argoproj.io/secret-type':'cluster','env':'ci','sublet.dev/"
                    "published':'true','sublet.dev/tenant':'blue'}");

        published.cert_pem = second_cert;
        published.asleep = true;
        published_changed(&published);
        world_delete(HOST, &RES_SECRETS, OWN("flux"), 0);
        world_expect_quiet("renewed");
        expect_contains("flux", published_text(OWN("flux"), "value"),
                        "client-certificate-data: c2Vjb25k\n");
        expect_contains("argo", published_text(OWN("argo"), "config"), "\"certData\":\"c2Vjb25k\"");
        expect_text("state",
                    js_str(world_get(HOST, &RES_CONFIG_MAPS, OWN(POD_STATUS)), "data.state"),
                    "asleep");
        world_end();
    }
}

static const char *asleep_since(bool asleep)
{
    published.asleep = asleep;
    published_changed(&published);
    world_settle();
    return js_str(world_get(HOST, &RES_CONFIG_MAPS, OWN(POD_STATUS)), "data.asleepSince");
}

static void a_sleep_keeps_the_time_of_its_start(void **state UNUSED)
{
    begin(0, "{}");

    const char *first = asleep_since(true);
    assert_true(clock_parse(first));
    world_run_for(HOUR);
    expect_text("later", asleep_since(true), first);
    expect_text("awake", asleep_since(false), "");
    assert_true(clock_parse(asleep_since(true)) >= clock_parse(first) + HOUR);
    world_end();
}

static void a_changed_configuration_leaves_no_old_credentials(void **state UNUSED)
{
    begin(0, TARGETS);
    world_patch(HOST, &RES_SECRETS, OWN("argo"),
                J("{'metadata':{'labels':{'theirs':'1'}},'data':{'project':'cA=='}}"));
    config = J("{'expose':{'url':'https://"
               "blue.example'},'publish':{'secrets':[{'name':'argo','format':'flux'}]}}");
    world_restart();
    world_expect_quiet("changed");

    const json_t *secret = world_get(HOST, &RES_SECRETS, OWN("argo"));
    expect_json("keys", js_keys(js_get(secret, "data")), "['project','value']");
    expect_json("labels", js_keys(js_get(secret, "metadata.labels")),
                "['sublet.dev/published','sublet.dev/tenant','theirs']");
    expect_contains("URL", published_text(OWN("argo"), "value"), "server: https://blue.example\n");
    assert_null(world_get(HOST, &RES_SECRETS, OWN("flux")));
    world_end();
}

static void a_new_configuration_needs_no_restart(void **state UNUSED)
{
    begin(0, "{'publish':{'secrets':[{'name':'near'},{'name':'far','namespace':'old'}]}}");
    config = J("{'publish':{'secrets':[{'name':'far','namespace':'new','format':'kubeconfig'}]}}");
    published_reconfigure(&published, config);
    world_settle();
    assert_null(world_get(HOST, &RES_SECRETS, OWN("near")));
    assert_non_null(world_get(HOST, &RES_SECRETS, "old/far"));
    expect_contains("new", published_text("new/far", "config"), "server: ");
    world_expect_quiet("moved");
    world_end();
}

static void a_secret_made_for_it_keeps_its_makers_marks(void **state UNUSED)
{
    begin(0, "{}");
    world_put(HOST, &RES_SECRETS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE "','name':'flux',"
                "'labels':{'sublet.dev/tenant':'blue','sublet.dev/own':'1'},"
                "'annotations':{'sublet.dev/virtual-cluster':'team/blue'}}}"));
    config = J(TARGETS);
    world_restart();
    world_expect_quiet("filled");

    const json_t *secret = world_get(HOST, &RES_SECRETS, OWN("flux"));
    expect_contains("value", published_text(OWN("flux"), "value"), "server: ");
    expect_text("label", obj_label(secret, "sublet.dev/own"), "1");
    expect_text("annotation", obj_annotation(secret, "sublet.dev/virtual-cluster"), "team/blue");
    world_end();
}

static void a_strangers_secret_is_left_alone(void **state UNUSED)
{
    begin(0, "{}");
    world_put(HOST, &RES_SECRETS, obj_new(&RES_SECRETS, WORLD_HOST_NAMESPACE, "argo"));
    world_put(HOST, &RES_SECRETS,
              J("{'metadata':{'namespace':'" WORLD_HOST_NAMESPACE
                "','name':'flux','labels':{'sublet.dev/tenant':'green','sublet.dev/"
                "published':'true'}}}"));
    world_take_writes();
    config = J(TARGETS);
    world_restart();
    world_settle();
    expect_text("writes", world_take_writes(), "");
    world_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_format_is_written_and_follows_a_renewal),
        TEST(a_sleep_keeps_the_time_of_its_start),
        TEST(a_changed_configuration_leaves_no_old_credentials),
        TEST(a_new_configuration_needs_no_restart),
        TEST(a_secret_made_for_it_keeps_its_makers_marks),
        TEST(a_strangers_secret_is_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
