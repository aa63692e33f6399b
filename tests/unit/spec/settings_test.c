#include "spec/settings.h"
#include "support/expect.h"
#include "support/folder.h"

static json_t *complete(const char *given)
{
    return settings_complete(J("%s", given));
}

static void the_defaults_pass_their_own_checks(void **state UNUSED)
{
    struct err err = {0};
    const json_t *defaults = settings_complete(NULL);

    settings_check(defaults, &err);
    settings_check_whole(defaults, &err);
    expect_text("error", err.text, "");
    expect_text("again", js_dump(settings_complete(defaults)), js_dump(defaults));
    expect_json("serve's defaults stay serve's", js_get(defaults, "config"), "{}");
    assert_int_equal(settings_version(defaults).minor, KUBE_DEFAULT_MINOR);
}

static void maps_merge_with_their_defaults(void **state UNUSED)
{
    const json_t *settings = complete("{'pod':{'resources':{'requests':{'cpu':0.1}}},'ttl':null}");

    expect_json("requests", js_get(settings, "pod.resources.requests"),
                "{'cpu':'0.1','memory':'256Mi'}");
    expect_json("null is absent", js_get(settings, "ttl"), "'0'");
}

static void mistakes_name_the_line(void **state UNUSED)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"\nkubeVersion: 1.30", "line 2: kubeVersion must be text; put it in quotes"},
        {"kubeVersion: '1.12'", "line 1: kubeVersion must be 1.30 or later"},
        {"storage:\n  size: big", "line 2: storage.size must be a quantity"},
        {"storage: {size: -1Gi}", "storage.size must be a quantity"},
        {"storage:\n  classname: a",
         "line 2: unknown key storage.classname; did you mean className"},
        {"config:\n  dns:\n    zone: A", "line 3: config.dns.zone must be a DNS name"},
        {"dns: {zone: a}", "unknown key dns"},
        {"image: 'a b'", "image must be an image"},
        {"helperImage: $(POD_IP)", "helperImage must be an image"},
        {"registry: https://a.test", "registry must be a registry without a scheme"},
        {"expose: {url: 'http://a.test'}", "expose.url must be https://HOST"},
        {"expose: {names: ['a b']}", "expose.names[0] must be a DNS name"},
        {"pod: {labels: {sublet.dev/tenant: a}}", "unlike \"sublet.dev/tenant\""},
        {"pod: {annotations: {'a b': c}}", "unlike \"a b\""},
        {"publish: {secrets: [{format: flux}]}", "publish.secrets[0].name must be set"},
    };
    struct err err;

    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_null(settings_read(folder_write("s.yaml", rows[i].text), &err));
        expect_contains(rows[i].text, err.text, rows[i].want);
    }
    assert_false(settings_check(J("{'paused':'yes'}"), &err));
    expect_text("a tree has no lines", err.text, "paused must be true or false, without quotes");
}

static void keys_must_agree(void **state UNUSED)
{
    static const struct {
        const char *given, *want;
    } rows[] = {
        {"{'quota':{'hard':{'pods':0}}}", "allows 0 of pods, but the tenant itself needs 1"},
        {"{'quota':{'hard':{'configmaps':5}}}", "5 of configmaps, but the tenant itself needs 6"},
        {"{'quota':{'hard':{'secrets':1}}}", "1 of secrets, but the tenant itself needs 2"},
        {"{'quota':{'hard':{'limits.memory':'1Gi'}}}", "1Gi of limits.memory"},
        {"{'quota':{'hard':{'memory':'1Mi'}}}", "1Mi of memory"},
        {"{'pod':{'resources':{'requests':{'cpu':3}}}}", "above pod.resources.limits.cpu"},
        {"{'limitRange':{'max':{'memory':'1Gi'}}}", "above limitRange.max.memory"},
        {"{'expose':{'service':{'nodePort':30000}}}", "needs the type NodePort"},
        {"{'storage':{'size':0}}", "more than 0"},
        {"{'apiServerImage':'a:v1.20.1'}", "Kubernetes 1.20.1 is not supported"},
    };
    struct err err;

    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_false(settings_check_whole(complete(rows[i].given), &err));
        expect_contains(rows[i].given, err.text, rows[i].want);
    }
    assert_true(
        settings_check_whole(complete("{'quota':{'enabled':false,'hard':{'pods':0}}}"), &err));
}

static void a_stored_fault_holds_back_only_a_new_configuration_or_image(void **state UNUSED)
{
    static const struct {
        const char *change;
        bool passes;
    } rows[] = {
        {"{'sleepAfter':'1m','paused':true}", true},
        {"{'expose':{'url':'https://host'}}", true},
        {"{'expose':{'url':''}}", true},
        {"{'image':'a:2'}", false},
        {"{'expose':{'names':['a.test']}}", false},
    };
    const json_t *stored = complete("{'expose':{'url':'https://me@host'}}");
    struct err err;

    assert_false(settings_check_config(NULL, stored, &err));
    expect_contains("new", err.text, "expose.url must be https://HOST");
    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *after = js_merge_patch(js_copy(stored), J("%s", rows[i].change));

        assert_int_equal(settings_check_config(stored, after, &err), rows[i].passes);
    }
}

static void changes_are_judged(void **state UNUSED)
{
    static const struct {
        const char *from, *served, *after, *refusal;
    } rows[] = {
        {"1.33", NULL, "{'kubeVersion':'1.34'}", NULL},
        {"1.33", NULL, "{'kubeVersion':'1.33.9'}", NULL},
        {"1.32", NULL, "{'kubeVersion':'1.34'}", "upgrade to 1.33 first"},
        {"1.34", NULL, "{'kubeVersion':'1.33'}", "cannot downgrade"},
        {"1.34.3", NULL, "{'kubeVersion':'1.34.1'}", "cannot downgrade"},
        {"1.34", NULL, "{'apiServerImage':'a:5000/b:v1.33.4-x.1'}", "to 1.33.4"},
        {"1.34.99", "1.33.4", "{'kubeVersion':'1.33'}", NULL},
        {"1.33.99", "1.32.3", "{'kubeVersion':'1.34'}", "upgrade to 1.33 first"},
        {"1.33", "1.34.3", "{'kubeVersion':'1.33'}", NULL},
        {"1.34", NULL, "{'storage':{'size':'1Gi'}}", "cannot shrink"},
        {"1.34", NULL, "{'storage':{'size':'3Gi'}}", NULL},
        {"1.34", NULL, "{'storage':{'className':'fast'}}", "className cannot change"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *before = settings_complete(J("{'kubeVersion':'%s'}", rows[i].from));
        struct err err = {0};

        assert_int_equal(settings_check_change(before,
                                               js_merge_patch(before, J("%s", rows[i].after)),
                                               rows[i].served, &err),
                         !rows[i].refusal);
        expect_contains(rows[i].after, err.text, rows[i].refusal ? rows[i].refusal : "");
    }
}

static void one_registry_serves_every_image(void **state UNUSED)
{
    static const struct {
        const char *image, *want;
    } rows[] = {
        {"sublet:1", "r.test/m/sublet:1"},
        {"team/sublet:1", "r.test/m/team/sublet:1"},
        {"a.test/team/sublet@sha256:00", "r.test/m/team/sublet@sha256:00"},
        {"localhost/sublet", "r.test/m/sublet"},
        {"a:5000/sublet", "r.test/m/sublet"},
        {"r.test/m/sublet:1", "r.test/m/sublet:1"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *settings = settings_complete(
            J("{'registry':'r.test/m','image':'%s','helperImage':'%s','kubeVersion':'1.33'}",
              rows[i].image, rows[i].image));

        expect_text(rows[i].image, settings_image(settings), rows[i].want);
        expect_text(rows[i].image, settings_helper_image(settings), rows[i].want);
        expect_text("API server", settings_apiserver_image(settings),
                    "r.test/m/kube-apiserver:v1.33.4");
    }
}

static void the_configuration_follows_the_settings(void **state UNUSED)
{
    expect_json("fence", settings_config(complete("{}")),
                "{'isolation':{'network':{'fence':true}}}");
    expect_json("its own word wins",
                settings_config(complete("{'config':{'isolation':{'network':{'fence':false}}}}")),
                "{'isolation':{'network':{'fence':false}}}");
    expect_json("Ingress",
                settings_config(complete("{'networkPolicy':{'enabled':false},'expose':{'names':["
                                         "'b.test'],'ingress':{'host':'a.test'}}}")),
                "{'expose':{'url':'https://a.test','names':['b.test','a.test']},"
                "'isolation':{'network':{'fence':false}}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_defaults_pass_their_own_checks),
        TEST(maps_merge_with_their_defaults),
        TEST(mistakes_name_the_line),
        TEST(keys_must_agree),
        TEST(a_stored_fault_holds_back_only_a_new_configuration_or_image),
        TEST(changes_are_judged),
        TEST(one_registry_serves_every_image),
        TEST(the_configuration_follows_the_settings),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
