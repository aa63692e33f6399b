/* Giving tenants labels, and choosing tenants by them. */
#include "cli/selection.h"

#include "cli/settings_flags.h"
#include "spec/settings.h"
#include "support/expect.h"

static const struct flag flags[] = {SELECTION_FLAGS, SETTINGS_FLAGS, {0}};

static const char *chosen_by(const char *first, const char *second)
{
    const json_t *tenants =
        J("[{'name':'a','state':'asleep','kubeVersion':'1.33.4','labels':{'team':'shop'}},"
          "{'name':'b','state':'awake','kubeVersion':'1.34.3','labels':{'team':'ci'},'owner':'ann',"
          "'problems':[{'reason':'Expired'},{'reason':'QuotaFull'}]},"
          "{'name':'c','state':'awake','kubeVersion':'1.34.30','labels':{},'image':'r/s:1'}]");
    json_t *names = json_array();
    struct selection selection;
    struct args args;
    struct err err;

    if (!flags_parse(flags, (const char *[]){first, second, NULL}, &args, &err) ||
        !selection_parse(&args, &selection, &err))
        return "refused";
    JS_EACH (tenant, tenants)
        if (selection_matches(&selection, tenant))
            js_add_str(names, js_str(tenant, "name"));
    return js_join(names, "");
}

static void selectors_choose_tenants(void **state UNUSED)
{
    static const struct {
        const char *want, *first, *second;
    } rows[] = {
        {"a", "-lteam=shop"},
        {"bc", "-lteam!=shop"},
        {"ab", "-lteam in (shop,ci)"},
        {"c", "-l!team"},
        {"b", "-lteam", "--field-selector=state==awake"},
        {"c", "--field-selector=state=awake,owner!=ann"},
        {"bc", "--field-selector=kubeVersion=1.34"},
        {"b", "--field-selector=kubeVersion=1.34.3"},
        {"", "--field-selector=kubeVersion=1.3"},
        {"c", "--field-selector=image=r/s:1"},
        {"b", "--field-selector=problem!="},
        {"b", "--field-selector=problem=QuotaFull"},
        {"ac", "--field-selector=problem="},
        {"refused", "--field-selector=sate!=awake"},
        {"refused", "--field-selector=state"},
        {"refused", "--field-selector=state=awake,x"},
        {"refused", "--field-selector=,"},
        {"refused", "-lteam in shop"},
        {"refused", "-l "},
        {"refused", "--selector="},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i].first, chosen_by(rows[i].first, rows[i].second), rows[i].want);
}

static void the_flag_changes_only_the_labels_that_it_names(void **state UNUSED)
{
    static const struct {
        const char *flag, *want;
    } rows[] = {
        {"--labels=a=9,example.com/c=", "{'a':'9','b':'2','example.com/c':''}"},
        {"--labels=a-,absent-", "{'b':'2'}"},
        {"--labels=a", NULL},
        {"--labels=-", NULL},
        {"--labels=a=b c", NULL},
        {"--labels=\xff=1", NULL},
        {"--labels=sublet.dev/tenant=x", NULL},
    };
    const json_t *before = settings_complete(J("{'labels':{'a':'1','b':'2'}}"));

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct settings_choice choice;
        struct args args;
        struct err err;
        bool ok = flags_parse(flags, (const char *[]){rows[i].flag, NULL}, &args, &err) &&
                  settings_flags_read(&args, &choice, &err);

        expect_json(rows[i].flag,
                    ok ? js_get(settle_choice(&choice, before, &err), "labels") : NULL,
                    rows[i].want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(selectors_choose_tenants),
        TEST(the_flag_changes_only_the_labels_that_it_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
