#include "net/cidr.h"
#include "net/url.h"
#include "support/expect.h"

static void urls_come_apart(void **state UNUSED)
{
    struct url url;

    assert_true(url_parse("HTTPS://user:word@[fd00::1]/k8s/c-1/", &url));
    expect_text(
        "parts",
        scratch_printf("%s %s %s %s %s", url.scheme, url.host, url.port, url.authority, url.path),
        "https fd00::1 443 [fd00::1] /k8s/c-1");
    assert_false(url_parse("https://a b", &url));
    assert_false(url_parse("https://a:port", &url));
}

static void ranges_hold_their_addresses(void **state UNUSED)
{
    assert_true(cidr_contains("172.16.0.0/12", "172.31.255.255"));
    assert_false(cidr_contains("172.16.0.0/12", "172.32.0.0"));
    assert_true(cidr_contains("fd00::/8", "fd12::1"));
    assert_false(cidr_contains("0.0.0.0/0", "::1"));
    assert_false(cidr_contains("10.0.0.0/", "10.0.0.0"));
}

static void the_environment_names_a_proxy(void **state UNUSED)
{
    static const struct {
        const char *url, *exempt, *want;
    } rows[] = {
        {"https://api.example.test", "", "secure"},
        {"http://api.example.test", "", "plain"},
        {"https://127.0.0.2:6443", "", "none"},
        {"https://localhost", "", "none"},
        {"https://[::1]", "", "none"},
        {"https://api.example.test", "*", "none"},
        {"https://api.example.test", "other, EXAMPLE.test", "none"},
        {"https://api.example.test", "*.example.test", "none"},
        {"https://example.test", ".example.test", "secure"},
        {"https://badexample.test", "example.test", "secure"},
        {"https://api.example.test", "example.test:443", "none"},
        {"https://api.example.test", "example.test:6443", "secure"},
        {"https://10.96.0.1", "10.96.0.0/12", "none"},
        {"https://10.95.0.1", "10.96.0.0/12", "secure"},
    };

    setenv("HTTPS_PROXY", "secure", 1);
    unsetenv("HTTP_PROXY");
    setenv("http_proxy", "plain", 1);
    unsetenv("no_proxy");
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct url url;

        setenv("NO_PROXY", rows[i].exempt, 1);
        assert_true(url_parse(rows[i].url, &url));

        const char *proxy = url_proxy_from_environment(&url);
        expect_text(scratch_printf("%s unless %s", rows[i].url, rows[i].exempt),
                    proxy ? proxy : "none", rows[i].want);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(urls_come_apart),
        TEST(ranges_hold_their_addresses),
        TEST(the_environment_names_a_proxy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
