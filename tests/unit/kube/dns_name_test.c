#include "kube/dns_name.h"
#include "support/expect.h"

#define TEN "abcdefghij"
#define LONGEST TEN TEN TEN TEN TEN TEN "abc"

static void names_are_judged_as_kubernetes_does(void **state UNUSED)
{
    static const struct {
        const char *text;
        bool is_label, is_subdomain;
    } rows[] = {
        {"a", true, true},
        {"0-a--9", true, true},
        {LONGEST, true, true},
        {"a.b-c.d", false, true},
        {LONGEST "." LONGEST "." LONGEST "." TEN TEN TEN TEN TEN TEN "a", false, true},
        {LONGEST "." LONGEST "." LONGEST "." TEN TEN TEN TEN TEN TEN "ab"},
        {LONGEST "d"},
        {""},
        {"-a"},
        {"a-"},
        {"a-.b"},
        {"a..b"},
        {".a"},
        {"a."},
        {"A"},
        {"a_b"},
        {"a\n"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        if (is_dns_label(rows[i].text) != rows[i].is_label ||
            is_dns_subdomain(rows[i].text) != rows[i].is_subdomain)
            fail_msg("%s", rows[i].text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(names_are_judged_as_kubernetes_does)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
