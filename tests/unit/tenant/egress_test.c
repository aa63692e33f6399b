/* The pure parts of egress: HTTP heads, address rules and port-forward frames. */
#include "kube/streams/portforward.h"
#include "net/http.h"
#include "support/expect.h"
#include "tenant/egress/tunnel.h"

#include <string.h>

static enum http_progress peek(const char *bytes, size_t len, struct http_head *head)
{
    struct evbuffer *input = evbuffer_new();

    evbuffer_add(input, bytes, len);

    enum http_progress progress = http_peek_head(input, 100, head);
    evbuffer_free(input);
    return progress;
}

static void heads_are_read_strictly(void **state UNUSED)
{
    const struct {
        const char *text;
        enum http_progress want;
    } rows[] = {
        {"GET / HTTP/1.1\r\n\r\n", HTTP_COMPLETE},
        {"HTTP/1.1 101 Switching Protocols\r\nA:\r\n\r\n", HTTP_COMPLETE},
        {"GET / HTTP/1.1\r\nA: b\r\n", HTTP_PARTIAL},
        {"\r\n\r\n", HTTP_MALFORMED},
        {"GET /a b HTTP/1.1\r\n\r\n", HTTP_MALFORMED},
        {"PRI * HTTP/2.0\r\n\r\n", HTTP_MALFORMED},
        {"HTTP/1.1 99 Low\r\n\r\n", HTTP_MALFORMED},
        {"GET / HTTP/1.1\r\nA: b\nC: d\r\n\r\n", HTTP_MALFORMED},
        {"GET / HTTP/1.1\r\nA: b\r\n folded: c\r\n\r\n", HTTP_MALFORMED},
        {"GET / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", HTTP_MALFORMED},
        {"GET / HTTP/1.1\r\nContent-Length: 1\r\ncontent-length: 2\r\n\r\n", HTTP_MALFORMED},
        {scratch_printf("GET /%0100d", 0), HTTP_OVERSIZED},
        {scratch_printf("GET /%0100d HTTP/1.1\r\n\r\n", 0), HTTP_OVERSIZED},
    };
    struct http_head head;

    for (size_t i = 0; i < COUNT(rows); i++)
        if (peek(rows[i].text, strlen(rows[i].text), &head) != rows[i].want)
            fail_msg("%s", text_one_line(rows[i].text));
}

static void damaged_heads_never_yield_a_line_break(void **state UNUSED)
{
    const char *good = "POST /x?a=b%20c HTTP/1.1\r\nUpgrade:  SPDY/3.1 \r\nCookie: c\r\n\r\n";
    uint64_t seed = seeds_first(1);

    for (int round = 0; round < 5000; round++) {
        SCRATCH;
        AUTO_BUF struct buf copied = {0};
        char *text = scratch_strdup(good);
        struct http_head head;

        for (int hits = round % 4; hits; hits--)
            text[seeded_below(&seed, strlen(good))] = "\r\n\0 :\x7f"[seeded_below(&seed, 6)];
        if (peek(text, strlen(good), &head) != HTTP_COMPLETE)
            continue;
        http_copy_headers(&copied, &head, "upgrade");
        assert_null(strpbrk(head.target, "\r\n "));
        assert_true(!copied.len || strcspn(copied.data, "\r\n") == copied.len - 2);
        if (round % 4 == 0) {
            expect_text("copied", copied.data, "Upgrade: SPDY/3.1\r\n");
            expect_text("query", http_target_value(head.target, "a"), "b c");
        }
    }
}

static void chunks_are_joined(void **state UNUSED)
{
    const char *text = "2\r\nab\r\nA;x=y\r\n0123456789\r\n0\r\n", *huge = "ffffffffffffffff\r\nab";
    AUTO_BUF struct buf out = {0};

    for (size_t len = 0; len <= strlen(text); len++) {
        buf_free(&out);
        assert_int_equal(http_unchunk(text, len, &out),
                         len < strlen(text) ? HTTP_PARTIAL : HTTP_COMPLETE);
    }
    expect_text("joined", out.data, "ab0123456789");
    assert_int_equal(http_unchunk(huge, strlen(huge), &out), HTTP_PARTIAL);
    assert_int_equal(http_unchunk("-1\r\n", 4, &out), HTTP_MALFORMED);
}

static void targets_are_split(void **state UNUSED)
{
    const char *bad = "a a: :80 a:0 a:65536 ::1:80 [a]:80 [fe80::1%eth0]:80 a/b:80 u@a:80", *host;
    uint16_t port;

    assert_true(address_split("[FD00:0::1]:443", &host, &port));
    expect_text("IPv6", host, "fd00::1");
    assert_int_equal(port, 443);
    for (const char *text; (text = text_next(&bad, ' '));)
        if (address_split(text, &host, &port))
            fail_msg("%s", text);
}

static void expect_allowed(const struct tunnel_rule *rule, const json_t *config, const char *ips,
                           bool want)
{
    struct address address;

    for (const char *ip; (ip = text_next(&ips, ' '));)
        if (!address_from_ip(&address, ip, 443) ||
            tunnel_rule_allows(rule, config, &address) != want)
            fail_msg("%s under %s", ip, rule->ranges);
}

static void only_public_or_listed_addresses_pass(void **state UNUSED)
{
    const char *public = "1.2.3.4 100.63.255.255 100.128.0.0 172.32.0.0 2a00::1 64:ff9b::1.2.3.4";
    const char *special =
        "0.0.0.0 127.9.9.9 10.0.0.1 172.31.255.255 192.168.0.1 169.254.1.1 100.64.0.0 198.19.0.1 "
        "168.63.129.16 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 "
        "::ffff:127.0.0.1 ::ffff:1.2.3.4 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: "
        "2001::1";
    const json_t *relaxed = J("{'isolation':{'egress':{'urls':['10.0.0.0/24']}}}");

    expect_allowed(&TUNNEL_URLS, NULL, public, true);
    expect_allowed(&TUNNEL_URLS, NULL, special, false);
    expect_allowed(&TUNNEL_CLUSTER, relaxed, public, false);
    expect_allowed(&TUNNEL_CLUSTER, relaxed, special, false);
    expect_allowed(&TUNNEL_URLS, relaxed, "10.0.0.255", true);
    expect_allowed(&TUNNEL_URLS, relaxed, "10.0.1.0 127.0.0.1", false);
}

/* Feeds the pod's frames a byte at a time. "$" marks the end of the stream, and "^" a pong. */
static const char *unwrapped(const char *frames, size_t len)
{
    struct evbuffer *sent = evbuffer_new();
    struct relay_options options = portforward_relay_options(sent);
    struct evbuffer *from = evbuffer_new(), *to = evbuffer_new();
    char *text = scratch_alloc(len + 2);

    for (size_t i = 0; i < len; i++) {
        evbuffer_add(from, frames + i, 1);
        if (!options.convert[1](options.state, from, to)) {
            evbuffer_add(to, "$", 1);
            break;
        }
    }
    if (evbuffer_get_length(sent) && *evbuffer_pullup(sent, 1) == (uint8_t)'\212')
        evbuffer_add(to, "^", 1);
    evbuffer_remove(to, text, len + 1);
    options.free_state(options.state);
    evbuffer_free(sent);
    evbuffer_free(from);
    evbuffer_free(to);
    return text;
}

#define SIXTY_FOUR "a123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define LONG SIXTY_FOUR SIXTY_FOUR
#define GREETED(frames) "\202\3\0P\0\202\3\1P\0" frames
#define UNWRAPPED(frames) unwrapped(GREETED(frames), sizeof GREETED(frames) - 1)

static void frames_become_plain_bytes(void **state UNUSED)
{
    expect_text("data", UNWRAPPED("\202\3\0hi\202\2\0!"), "hi!");
    expect_text("long", UNWRAPPED("\202\176\0\201\0" LONG), LONG);
    expect_text("fragments", UNWRAPPED("\2\2\0h\0\1i\200\1!"), "hi!");
    expect_text("ping", UNWRAPPED("\211\1x\202\0\202\2\0a"), "a^");
    expect_text("close", UNWRAPPED("\202\2\0a\210\0\202\2\0b"), "a$");
    expect_text("error", UNWRAPPED("\202\3\1no"), "$");
    expect_text("unknown channel", UNWRAPPED("\202\2\2a"), "$");
    expect_text("huge", UNWRAPPED("\202\177\377\377\377\377\377\377\377\377"), "$");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(heads_are_read_strictly),
        TEST(damaged_heads_never_yield_a_line_break),
        TEST(chunks_are_joined),
        TEST(targets_are_split),
        TEST(only_public_or_listed_addresses_pass),
        TEST(frames_become_plain_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
