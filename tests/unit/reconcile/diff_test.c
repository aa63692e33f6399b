#include "kube/quantity.h"
#include "kube/selector.h"
#include "reconcile/diff.h"
#include "support/expect.h"

static void comparison_is_by_meaning(void **state UNUSED)
{
    static const struct {
        const char *name, *have, *want, *patch;
    } rows[] = {
        {"key order", "{'a':1,'b':2}", "{'b':2,'a':1}", "{}"},
        {"null is absent", "{'a':null}", "{'b':null}", "{}"},
        {"empty list is none", "{}", "{'a':[]}", "{}"},
        {"empty map is none", "{'metadata':{'labels':{}}}", "{}", "{}"},
        {"quantities", "{'limits':{'cpu':'1'}}", "{'limits':{'cpu':'1000m'}}", "{}"},
        {"labels are text", "{'labels':{'a':'1'}}", "{'labels':{'a':'1000m'}}",
         "{'labels':{'a':'1000m'}}"},
        {"a container's empty resources count in its status",
         "{'containerStatuses':[{'name':'a'}]}",
         "{'containerStatuses':[{'name':'a','resources':{}}]}",
         "{'containerStatuses':[{'name':'a','resources':{}}]}"},
        {"a subresource counts", "{'subresources':{}}", "{'subresources':{'status':{}}}",
         "{'subresources':{'status':{}}}"},
        {"empty struct counts", "{}", "{'emptyDir':{}}", "{'emptyDir':{}}"},
        {"zero counts", "{}", "{'replicas':0}", "{'replicas':0}"},
        {"removal", "{'a':{'b':1,'c':2}}", "{'a':{'c':2}}", "{'a':{'b':null}}"},
        {"condition order", "{'conditions':[{'type':'A'},{'type':'B'}]}",
         "{'conditions':[{'type':'B'},{'type':'A'}]}", "{}"},
        {"other order counts", "{'env':[{'name':'a'},{'name':'b'}]}",
         "{'env':[{'name':'b'},{'name':'a'}]}", "{'env':[{'name':'b'},{'name':'a'}]}"},
        {"inside items", "{'l':[{'x':[]}]}", "{'l':[{}]}", "{}"},
        {"a list goes whole", "{'l':[1,2]}", "{'l':[1,3]}", "{'l':[1,3]}"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *have = J("%s", rows[i].have);
        const json_t *settled = diff_settle(have, J("%s", rows[i].want), "", NULL, NULL);

        expect_json(rows[i].name, diff_merge_patch(have, settled), rows[i].patch);
    }
}

static json_t *random_value(uint64_t *seed, int depth)
{
    static const char *const keys[] = {"a", "name", "labels", "conditions", "type", "limits"};
    uint32_t shape = seeded_below(seed, depth ? 6 : 2);
    json_t *value = shape % 2 ? json_array() : json_object();

    if (shape < 2)
        return shape ? json_integer(seeded_below(seed, 2)) : js_string(keys[seeded_below(seed, 3)]);
    for (uint32_t left = seeded_below(seed, 4); left; left--) {
        json_t *inner = random_value(seed, depth - 1);

        shape % 2 ? json_array_append(value, inner)
                  : json_object_set(value, keys[seeded_below(seed, COUNT(keys))], inner);
    }
    return value;
}

static bool take_all(void *arg UNUSED, const struct difference *difference UNUSED)
{
    return false;
}

static void after_the_patch_nothing_differs(void **state UNUSED)
{
    for (uint64_t seed = seeds_first(1), round = 0; round < 5000; round++) {
        SCRATCH;
        json_t *have = json_pack("{so}", "spec", random_value(&seed, 3));
        json_t *want = json_pack("{so}", "spec", random_value(&seed, 3));
        json_t *patch = diff_merge_patch(have, diff_settle(have, want, "", take_all, NULL));

        if (!diff_equal(js_merge_patch(have, patch), want))
            fail_msg("%s to %s by %s", js_dump(have), js_dump(want), js_dump(patch));
    }
}

static void quantities_take_their_canonical_form(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"1000m", "1"},   {"1.5Gi", "1536Mi"}, {"0.1", "100m"},  {"12e6", "12e6"},
        {"1500", "1500"}, {"-2000k", "-2M"},   {"0.5Ki", "512"}, {"1e-99", "1e-9"},
        {"", NULL},       {"1 Gi", NULL},      {"1e", NULL},     {"1.2.3", NULL},
    };
    struct quantity quantity;

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0],
                    quantity_parse(rows[i][0], &quantity) ? quantity_format(quantity) : NULL,
                    rows[i][1]);
    assert_true(quantity_parse("9e2000000000", &quantity));
    assert_true(quantity_exceeds("7Ei", "6Ei") && !quantity_exceeds("1Ei", "1024Pi"));
    assert_true(quantity_millis("8Pi") == INT64_C(1000) << 53);
    assert_true(quantity_millis("1Ei") == INT64_MAX);
}

static void selectors_match(void **state UNUSED)
{
    const json_t *labels = J("{'app':'web'}");

    assert_false(selector_matches(NULL, labels));
    assert_true(selector_matches(J("{}"), labels));
    assert_false(selector_matches(J("{'matchLabels':{'app':'db'}}"), labels));
    assert_true(
        selector_matches(J("{'matchExpressions':[{'key':'tier','operator':'NotIn','values':['a']},"
                           "{'key':'app','operator':'Exists'}]}"),
                         labels));
    assert_false(selector_matches(
        J("{'matchExpressions':[{'key':'app','operator':'In','values':['db']}]}"), labels));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(comparison_is_by_meaning),
        TEST(after_the_patch_nothing_differs),
        TEST(quantities_take_their_canonical_form),
        TEST(selectors_match),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
