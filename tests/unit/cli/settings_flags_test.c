#include "base/clock.h"
#include "cli/settings_flags.h"
#include "spec/objects.h"
#include "support/expect.h"

static json_t *settle(const char *before, const char *given, bool has_file, struct err *err)
{
    const struct settings_choice choice = {J("%s", given), has_file};

    return settle_choice(&choice, before ? settings_complete(J("%s", before)) : NULL, err);
}

static void flags_change_what_they_name_and_a_file_all_but_the_pinned(void **state UNUSED)
{
    const char *before = "{'kubeVersion':'1.32','image':'a:1','ttl':'1h','paused':true,"
                         "'deletionPolicy':'Retain','storage':{'size':'9Gi'}}";
    struct err err;
    const json_t *by_flag = settle(before, "{'sleepAfter':'1m'}", false, &err);
    json_t *by_file = settle(before, "{'sleepAfter':'1m'}", true, &err);

    expect_text("kept", js_str(by_flag, "ttl"), "1h");
    expect_text("changed", js_str(by_flag, "sleepAfter"), "1m");
    expect_text("back to its default", js_str(by_file, "ttl"), "0");
    js_set_str(by_file, "ttl", "1h");
    expect_text("pinned", js_dump(by_file), js_dump(by_flag));
}

static void the_version_and_the_image_follow_each_other(void **state UNUSED)
{
    static const struct {
        const char *before, *given, *want;
    } rows[] = {
        {NULL, "{'apiServerImage':'a:v1.33.1'}", "1.33.1 a:v1.33.1"},
        {NULL, "{'apiServerImage':'a:v1.33.1','kubeVersion':'1.33'}", "1.33 a:v1.33.1"},
        {NULL, "{'apiServerImage':'a:x','kubeVersion':'1.33'}", "1.33 a:x"},
        {NULL, "{'apiServerImage':'a:v1.33.1','kubeVersion':'1.34'}", "is not of Kubernetes 1.34"},
        {"{'apiServerImage':'a:v1.33.1'}", "{'kubeVersion':'1.34'}", "1.34 a:v1.34.3"},
        {"{'apiServerImage':'a:v1.33.1-b'}", "{'kubeVersion':'1.34'}", "with --apiserver-image"},
        {"{'apiServerImage':'a:x','kubeVersion':'1.33'}", "{'kubeVersion':'1.34'}",
         "with --apiserver-image"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct err err;
        const json_t *settings = settle(rows[i].before, rows[i].given, false, &err);

        expect_contains(rows[i].given,
                        settings ? scratch_printf("%s %s", js_str(settings, "kubeVersion"),
                                                  js_str(settings, "apiServerImage"))
                                 : err.text,
                        rows[i].want);
    }
}

static void a_size_that_a_tenant_has_already_is_not_refused(void **state UNUSED)
{
    struct err err;

    assert_non_null(settle("{'storage':{'size':'500m'}}", "{'image':'a:2'}", false, &err));
    assert_null(settle("{'storage':{'size':'500m'}}", "{'storage':{'size':'600m'}}", false, &err));
    expect_contains("changed", err.text, "did you mean 600Mi?");
}

static json_t *objects_of(const char *given)
{
    return objects_make("blue", "ns", settings_complete(J("%s", given)));
}

static json_t *template_of(const char *given)
{
    return js_get(js_find(objects_of(given), "kind", "StatefulSet"), "spec.template");
}

static void only_what_concerns_the_pod_replaces_it(void **state UNUSED)
{
    static const struct {
        const char *given;
        bool replaces;
    } rows[] = {
        {"{'ttl':'1h','deletionPolicy':'Retain','paused':true}", false},
        {"{'quota':{'hard':{'pods':9}},'expose':{'service':{'type':'NodePort'}}}", false},
        {"{'expose':{'names':['a.test']}}", false},
        {"{'config':{'nodes':{'all':true}}}", false},
        {"{'config':{'services':{'ranges':['10.96.0.0/16']}}}", true},
        {"{'registry':'a.test'}", true},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        assert_int_equal(!json_equal(template_of(rows[i].given), template_of("{}")),
                         rows[i].replaces);
}

static void the_objects_give_back_their_settings(void **state UNUSED)
{
    const char *given = "{'ttl':'2h','deletionPolicy':'Retain','pod':{'annotations':{'a':'<&'}}}";
    json_t *objects = objects_of(given), *set = js_find(objects, "kind", "StatefulSet");
    json_t *retained = json_array();

    expect_text("settings", js_dump(objects_settings(json_array_get(objects, 0))),
                js_dump(settings_complete(J("%s", given))));
    js_set_str(set, "metadata.creationTimestamp", "2030-01-01T00:00:00Z");
    expect_text("expiry", clock_format(objects_expiry(set)), "2030-01-01T02:00:00Z");
    JS_EACH (object, objects)
        if (objects_is_retained(object))
            json_array_append(retained, js_string(objects_resource(object)->plural));
    expect_json("retained", retained, "['configmaps','persistentvolumeclaims']");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(flags_change_what_they_name_and_a_file_all_but_the_pinned),
        TEST(the_version_and_the_image_follow_each_other),
        TEST(a_size_that_a_tenant_has_already_is_not_refused),
        TEST(only_what_concerns_the_pod_replaces_it),
        TEST(the_objects_give_back_their_settings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
