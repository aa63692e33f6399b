/* The router's names, its reading of hellos, and its connections. Tests turn the loop by hand. */
#include "router/router.h"

#include "base/metrics.h"
#include "contract/router_name.h"
#include "net/loop.h"
#include "router/client_hello.h"
#include "router/passthrough.h"
#include "spec/objects.h"
#include "support/expect.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

#define UNTIL(condition)                                                                           \
    for (int64_t deadline = clock_monotonic() + MINUTE; !(condition);                              \
         event_base_loop(loop_base(), EVLOOP_NONBLOCK))                                            \
    assert_true(clock_monotonic() < deadline)

#define UNRECOGNIZED_NAME ((struct span){"\x15\3\3\0\2\2\x70", 7})
#define INTERNAL_ERROR ((struct span){"\x15\3\3\0\2\2\x50", 7})

/* What OpenSSL sends first. `name` may be NULL. */
static struct span hello_for(const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = SSL_new(context);
    BIO *sent = BIO_new(BIO_s_mem());
    char *bytes;

    SSL_set_bio(tls, BIO_new(BIO_s_mem()), sent);
    if (name)
        SSL_set_tlsext_host_name(tls, name);
    SSL_connect(tls);

    size_t len = BIO_get_mem_data(sent, &bytes);
    const struct span hello = {scratch_memdup(bytes, len), len};
    SSL_free(tls);
    SSL_CTX_free(context);
    return hello;
}

static struct span in_records_of(struct span hello, size_t size)
{
    AUTO_BUF struct buf out = {0};

    for (size_t at = 5; at < hello.len; at += size) {
        size_t len = hello.len - at < size ? hello.len - at : size;

        buf_add(&out, (unsigned char[]){22, 3, 1, len >> 8, len & 0xff}, 5);
        buf_add(&out, hello.start + at, len);
    }
    return (struct span){scratch_memdup(out.data, out.len), out.len};
}

static const char *read_name(struct span bytes)
{
    const char *name;
    enum client_hello_result result = client_hello_read(bytes, &name);

    return result == CLIENT_HELLO_COMPLETE  ? name
           : result == CLIENT_HELLO_INVALID ? "(invalid)"
                                            : "(incomplete)";
}

static void a_hello_gives_its_name_however_it_is_split(void **state UNUSED)
{
    static const struct {
        const char *sent, *want;
    } rows[] = {
        {"blue.k8s.test", "blue.k8s.test"},
        {"Blue.K8S.test", "blue.k8s.test"},
        {NULL, ""},
        {"a/b.k8s.test", "(invalid)"},
        {"a\nb.k8s.test", "(invalid)"},
        {"*.k8s.test", "(invalid)"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        for (size_t size = 30; size < 3000; size *= 3) {
            const struct span hello = in_records_of(hello_for(rows[i].sent), size);

            expect_text(rows[i].want, read_name(hello), rows[i].want);
            for (size_t len = 0; len < hello.len; len++)
                expect_text("a part", read_name((struct span){hello.start, len}), "(incomplete)");
        }
    }
}

static void what_is_no_hello_is_refused_early(void **state UNUSED)
{
    struct span hello = hello_for("blue.k8s.test.x");

    expect_text("HTTP", read_name((struct span){"G", 1}), "(invalid)");
    expect_text("too long", read_name((struct span){"\x16\3\1\x40\1", 5}), "(invalid)");
    expect_text("empty record", read_name((struct span){"\x16\3\1\0\0", 5}), "(invalid)");
    expect_text("another message", read_name((struct span){"\x16\3\1\0\1\2", 6}), "(invalid)");
    expect_text("endless records", read_name(in_records_of(hello, 1)), "(invalid)");
    *(char *)memmem(hello.start, hello.len, ".x", 2) = 0;
    expect_text("a NUL in the name", read_name(hello), "(invalid)");
}

static void a_name_stands_for_one_namespace(void **state UNUSED)
{
    static const char *const strangers[] = {
        "", "k8s.test", "a.b.k8s.test", "a.k8s.test.x", "a.xk8s.test", ".k8s.test"};

    expect_text("own", router_name_namespace("sublet-blue.k8s.test", "k8s.test"), "sublet-blue");
    for (size_t i = 0; i < COUNT(strangers); i++)
        assert_null(router_name_namespace(strangers[i], "k8s.test"));
}

static void one_setting_gives_the_name_the_url_and_the_route(void **state UNUSED)
{
    static const struct {
        const char *expose, *url, *names, *target;
    } rows[] = {
        {"", NULL, NULL, NULL},
        {"'router':{'domain':'k8s.test'}", "https://ns.k8s.test", NULL, "10.0.0.1:443"},
        {"'router':{'domain':'k8s.test','port':30443}", "https://ns.k8s.test:30443", NULL,
         "10.0.0.1:443"},
        {"'router':{'domain':'k8s.test'},'url':'https://other.k8s.test'", "https://other.k8s.test",
         "['ns.k8s.test']", "10.0.0.1:443"},
        {"'router':{'domain':'private.test'}", "https://ns.private.test", NULL, NULL},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const json_t *settings = settings_complete(J("{'expose':{%s}}", rows[i].expose));
        const json_t *objects = js_filter(objects_make("blue", "ns", settings), "kind", "Service");
        json_t *service = js_find(objects, "metadata.name", OWN_NAME);
        json_t *config = settings_config(settings);
        struct address target;

        assert_true(config_check_with(config_schema(), config, &(struct err){0}));
        router_name_expose(js_ensure(config, "expose"), "ns");
        assert_true(text_eq(settings_url(settings, "ns"), rows[i].url));
        assert_true(text_eq(json_string_value(js_get(config, "expose.url")), rows[i].url));
        expect_json(rows[i].expose, js_get(config, "expose.names"), rows[i].names);
        js_set_str(service, "spec.clusterIP", "10.0.0.1");
        assert_true(
            text_eq(router_target(service, "k8s.test", &target) ? address_text(&target) : NULL,
                    rows[i].target));
    }
}

/* "a" and "b" lead to `backend`, and "down" to a port where nothing listens. */
struct rig {
    struct address front, back, closed;
    int backend, reserved;
    struct passthrough *passthrough;
};

static bool find(void *arg, const char *name, struct address *target)
{
    const struct rig *rig = arg;

    *target = text_eq(name, "down") ? rig->closed : rig->back;
    return text_among(name, "a b down");
}

static void begin(struct rig *rig, size_t max_connections, int64_t patience)
{
    struct err err;

    address_parse(&rig->front, "127.0.0.1:0");
    rig->back = rig->closed = rig->front;
    rig->backend = address_listen(&rig->back, &err);
    rig->reserved = address_reserve(&rig->closed, &err);
    rig->passthrough =
        passthrough_new(address_listen(&rig->front, &err),
                        (struct passthrough_options){find, rig, max_connections, 2, patience});
}

static bool shows(const char *line)
{
    AUTO_BUF struct buf text = {0};

    metrics_render(&text);
    return strstr(buf_str(&text), scratch_printf("\nsublet_router_%s\n", line));
}

/* No connection has reached the backend but those that the test has taken. */
static void end(struct rig *rig)
{
    assert_int_equal(accept(rig->backend, NULL, NULL), -1);
    passthrough_free(rig->passthrough);
    assert_true(shows("connections{} 0"));
    close(rig->backend);
    close(rig->reserved);
    metrics_reset();
}

static void say(int fd, struct span bytes)
{
    assert_int_equal(write(fd, bytes.start, bytes.len), bytes.len);
}

static int call(const struct rig *rig, struct span bytes)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(connect(fd, &rig->front.any, address_size(&rig->front)), 0);
    say(fd, bytes);
    return fd;
}

static void expect_bytes(int fd, struct span want)
{
    char *got = scratch_alloc(want.len);

    UNTIL(recv(fd, got, want.len, MSG_DONTWAIT | MSG_PEEK) == (ssize_t)want.len);
    assert_int_equal(read(fd, got, want.len), want.len);
    assert_memory_equal(got, want.start, want.len);
}

static void expect_end(int fd)
{
    ssize_t got;

    UNTIL((got = recv(fd, &(char){0}, 1, MSG_DONTWAIT)) >= 0 || errno != EAGAIN);
    assert_true(got <= 0);
    close(fd);
}

static void expect_refusal(const struct rig *rig, const char *name, struct span alert)
{
    int fd = call(rig, hello_for(name));

    expect_bytes(fd, alert);
    expect_end(fd);
}

static int answer(const struct rig *rig, struct span hello)
{
    int fd;

    UNTIL((fd = accept(rig->backend, NULL, NULL)) >= 0);
    expect_bytes(fd, hello);
    return fd;
}

static void bytes_pass_unchanged_until_the_client_leaves(void **state UNUSED)
{
    const struct span hello = hello_for("a"), reply = {"reply", 5};
    struct rig rig;

    begin(&rig, 10, MINUTE);

    int client = call(&rig, (struct span){hello.start, 20});
    UNTIL(shows("connections{} 1"));
    say(client, (struct span){hello.start + 20, hello.len - 20});

    int server = answer(&rig, hello);
    say(server, reply);
    expect_bytes(client, reply);
    close(client);
    expect_end(server);
    UNTIL(shows("connections{} 0"));
    end(&rig);
}

static void only_a_client_that_names_a_tenant_reaches_it(void **state UNUSED)
{
    struct rig rig;

    begin(&rig, 10, MINUTE);
    expect_refusal(&rig, "c", UNRECOGNIZED_NAME);
    expect_refusal(&rig, NULL, UNRECOGNIZED_NAME);
    expect_refusal(&rig, "down", INTERNAL_ERROR);
    expect_end(call(&rig, (struct span){"GET / HTTP/1.1\r\n", 16}));
    close(call(&rig, (struct span){"", 0}));
    UNTIL(shows("handshakes_total{result=\"silent\"} 1"));
    assert_true(shows("handshakes_total{result=\"unknown\"} 2"));
    end(&rig);

    begin(&rig, 10, SECOND / 20);
    expect_end(call(&rig, (struct span){"\x16\3", 2}));
    end(&rig);
}

static void neither_a_busy_tenant_nor_silent_clients_shut_others_out(void **state UNUSED)
{
    const struct span a = hello_for("a"), b = hello_for("b");
    int open[8], *next = open;
    struct rig rig;

    begin(&rig, 4, MINUTE);
    for (int i = 0; i < 2; i++) {
        *next++ = call(&rig, a);
        *next++ = answer(&rig, a);
    }
    expect_refusal(&rig, "a", INTERNAL_ERROR);

    int oldest = call(&rig, (struct span){"", 0});
    *next++ = call(&rig, (struct span){"", 0});
    *next++ = call(&rig, b);
    *next++ = answer(&rig, b);
    expect_end(oldest);

    close(open[0]);
    expect_end(open[1]);
    UNTIL(shows("connections{} 3"));
    open[0] = call(&rig, a);
    open[1] = answer(&rig, a);
    end(&rig);
    while (next > open)
        close(*--next);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_hello_gives_its_name_however_it_is_split),
        TEST(what_is_no_hello_is_refused_early),
        TEST(a_name_stands_for_one_namespace),
        TEST(one_setting_gives_the_name_the_url_and_the_route),
        TEST(bytes_pass_unchanged_until_the_client_leaves),
        TEST(only_a_client_that_names_a_tenant_reaches_it),
        TEST(neither_a_busy_tenant_nor_silent_clients_shut_others_out),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    loop_free();
    return failed;
}
