/* The relay, and what is built on it: the gate and SPDY's pings. Tests turn the loop by hand. */
#include "base/metrics.h"
#include "kube/streams/spdy_pings.h"
#include "net/loop.h"
#include "net/relay.h"
#include "net/tls.h"
#include "support/expect.h"
#include "tenant/network/gate.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

#define UNTIL(condition)                                                                           \
    for (int64_t deadline = clock_monotonic() + MINUTE; !(condition); turn())                      \
    assert_true(clock_monotonic() < deadline)

/* The far ends of a relay's two connections. */
struct rig {
    int a, b;
    bool ended;
};

static void turn(void)
{
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
}

static struct bufferevent *new_stream(int *far_end)
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *far_end = ends[1];
    return bufferevent_socket_new(loop_base(), ends[0], BEV_OPT_CLOSE_ON_FREE);
}

static void on_end(void *rig)
{
    ((struct rig *)rig)->ended = true;
}

static struct relay *start(struct rig *rig)
{
    return relay_start(new_stream(&rig->a), new_stream(&rig->b), on_end, rig);
}

static void say(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

/* "" is the end of the stream. */
static const char *hear(int fd)
{
    char *text = scratch_alloc(64);

    UNTIL(recv(fd, text, 63, MSG_DONTWAIT) >= 0);
    return text;
}

static void one_direction_ends_and_the_other_goes_on(void **state UNUSED)
{
    struct rig rig = {0};

    start(&rig);
    say(rig.a, "question");
    shutdown(rig.a, SHUT_WR);
    expect_text("data", hear(rig.b), "question");
    expect_text("end", hear(rig.b), "");
    say(rig.b, "answer");
    expect_text("data back", hear(rig.a), "answer");
    assert_false(rig.ended);
    close(rig.b);
    expect_text("end back", hear(rig.a), "");
    UNTIL(rig.ended);
    close(rig.a);
}

static void a_slow_reader_pauses_its_source_and_loses_nothing(void **state UNUSED)
{
    struct rig rig = {0};
    uint32_t sent = 0, block[256];

    start(&rig);
    for (int refusals = 0; refusals < 100; turn()) {
        if (write(rig.a, memset(block, (int)sent, sizeof block), sizeof block) < 0)
            refusals++;
        else
            sent++;
        assert_true(sent * sizeof block < (size_t)4 * 1024 * 1024);
    }
    close(rig.a);
    for (uint32_t i = 0; i < sent; i++) {
        UNTIL(recv(rig.b, block, sizeof block, MSG_PEEK) == sizeof block);
        assert_int_equal(read(rig.b, block, sizeof block), sizeof block);
        assert_int_equal(block[255] & 0xff, i & 0xff);
    }
    expect_text("end", hear(rig.b), "");
    close(rig.b);
    UNTIL(rig.ended);
}

static void last_words_arrive_although_writing_to_their_sender_failed(void **state UNUSED)
{
    struct rig rig = {0};

    start(&rig);
    say(rig.b, "go away");
    close(rig.b);
    say(rig.a, "more");
    expect_text("last words", hear(rig.a), "go away");
    UNTIL(rig.ended);
    close(rig.a);
}

static void a_relay_can_be_cut_before_it_has_run(void **state UNUSED)
{
    struct rig rig = {0};

    relay_free(start(&rig));
    expect_text("a", hear(rig.a), "");
    expect_text("b", hear(rig.b), "");
    assert_false(rig.ended);
    close(rig.a);
    close(rig.b);
}

#define PING "\x80\3\0\6\0\0\0\4\0\0\0\1"
#define DATA_HEADER "\0\0\0\1\0\0\0\14" /* of 12 bytes */
#define PAUSE (SECOND / 100)
#define SEND(fd, bytes) assert_int_equal(write(fd, bytes, sizeof(bytes) - 1), sizeof(bytes) - 1)
#define EXPECT_BYTES(fd, bytes) expect_bytes(fd, bytes, sizeof(bytes) - 1)

static void expect_bytes(int fd, const char *expected, ssize_t len)
{
    char got[64];

    UNTIL(recv(fd, got, sizeof got, MSG_PEEK) >= len);
    assert_int_equal(read(fd, got, sizeof got), len);
    assert_memory_equal(got, expected, len);
}

/* `a` is the server. */
static struct relay *start_spdy(struct rig *rig, struct spdy_pings *pings, int64_t pause)
{
    struct bufferevent *client = new_stream(&rig->b);
    struct relay_options options = spdy_pings_start(pings, client, pause);

    return relay_start_with(new_stream(&rig->a), client, &options, on_end, rig);
}

static void stop_spdy(const struct rig *rig, struct spdy_pings *pings, struct relay *relay)
{
    relay_free(relay);
    spdy_pings_stop(pings);
    close(rig->a);
    close(rig->b);
}

static void a_ping_waits_until_the_servers_output_is_delivered(void **state UNUSED)
{
    struct rig rig = {0};
    struct spdy_pings pings;
    struct relay *relay = start_spdy(&rig, &pings, PAUSE);
    char block[4096] = {0};

    for (int refusals = 0; refusals < 100; turn())
        refusals += write(rig.a, block, sizeof block) < 0;
    for (size_t i = 0; i < sizeof PING - 1; i++, turn())
        assert_int_equal(write(rig.b, &PING[i], 1), 1);
    for (int64_t end = clock_monotonic() + 5 * PAUSE; clock_monotonic() < end; turn())
        assert_int_equal(recv(rig.a, block, 1, MSG_PEEK), -1);
    UNTIL(read(rig.b, block, sizeof block) < 0 && recv(rig.a, block, 1, MSG_PEEK) == 1);
    EXPECT_BYTES(rig.a, PING);
    SEND(rig.b, PING);
    EXPECT_BYTES(rig.a, PING);
    stop_spdy(&rig, &pings, relay);
}

static void no_other_frame_waits_and_all_keep_their_order(void **state UNUSED)
{
    struct rig rig = {0};
    struct spdy_pings pings;
    struct relay *relay = start_spdy(&rig, &pings, 60 * MINUTE);

    SEND(rig.b, DATA_HEADER);
    EXPECT_BYTES(rig.a, DATA_HEADER);
    SEND(rig.b, PING); /* as that frame's content */
    EXPECT_BYTES(rig.a, PING);
    SEND(rig.b, PING);
    UNTIL(timer_pending(&pings.wait));
    SEND(rig.b, DATA_HEADER "twelve bytes");
    EXPECT_BYTES(rig.a, PING DATA_HEADER "twelve bytes");
    stop_spdy(&rig, &pings, relay);

    assert_true(spdy_is_asked_for("Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"));
    assert_false(spdy_is_asked_for("Upgrade: websocket\r\nSec-WebSocket-Protocol: SPDY/3.1\r\n"));
}

static void
a_tls_client_that_has_closed_its_half_still_gets_all_that_was_queued(void **state UNUSED)
{
    enum {
        SIZE = 1024 * 1024
    };
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    struct rig rig = {0};
    int ends[2], got = 0;
    char chunk[4096];

    /* Anonymous ciphers spare the test a certificate. */
    SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
    assert_true(SSL_CTX_set_cipher_list(context, "aNULL+ECDH+AES:@SECLEVEL=0"));
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);

    SSL *client = SSL_new(context);
    struct bufferevent *secure = bufferevent_openssl_socket_new(
        loop_base(), ends[0], SSL_new(context), BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_write(secure, scratch_alloc(SIZE), SIZE);
    relay_start(secure, new_stream(&rig.b), on_end, &rig);
    SSL_set_fd(client, ends[1]);
    UNTIL(SSL_connect(client) == 1);
    assert_int_equal(SSL_write(client, "question", 8), 8);
    expect_text("data", hear(rig.b), "question");
    SSL_shutdown(client);
    expect_text("end", hear(rig.b), "");
    close(rig.b);

    for (int len; got < SIZE; got += len)
        UNTIL((len = SSL_read(client, chunk, sizeof chunk)) > 0);
    UNTIL(SSL_get_error(client, SSL_read(client, chunk, 1)) == SSL_ERROR_ZERO_RETURN);
    UNTIL(rig.ended);
    SSL_free(client);
    SSL_CTX_free(context);
    close(ends[1]);
}

static void last_words_arrive_over_tls_too(void **state UNUSED)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    struct rig rig = {0};
    int ends[2];
    ssize_t sent = 0, got = 0, len;
    char chunk[4096] = {0};

    SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
    assert_true(SSL_CTX_set_cipher_list(context, "aNULL+ECDH+AES:@SECLEVEL=0"));
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    relay_start(new_stream(&rig.a), tls_accept(context, ends[0]), on_end, &rig);

    SSL *far = SSL_new(context);
    SSL_set_fd(far, ends[1]);
    UNTIL(SSL_connect(far) == 1);
    for (int refusals = 0; refusals < 100; turn())
        if (SSL_write(far, chunk, sizeof chunk) > 0)
            sent += sizeof chunk;
        else
            refusals++;
    close(ends[1]);
    say(rig.a, "more");
    for (int i = 0; i < 10; i++)
        turn();
    do {
        UNTIL((len = read(rig.a, chunk, sizeof chunk)) >= 0);
        got += len;
    } while (len);
    assert_int_equal(got, sent);
    UNTIL(rig.ended);
    close(rig.a);
    SSL_free(far);
    SSL_CTX_free(context);
}

static bool holds(int count)
{
    AUTO_BUF struct buf text = {0};
    SCRATCH;

    metrics_render(&text);
    return strstr(buf_str(&text), scratch_printf("{state=\"held\"} %d\n", count));
}

static int dial(const struct address *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(connect(fd, &address->any, address_size(address)), 0);
    return fd;
}

static void the_gate_holds_clients_until_its_target_listens(void **state UNUSED)
{
    struct address public, private;
    struct err err;
    int server = address_reserve(&private, &err), accepted;

    assert_true(address_parse(&public, "127.0.0.1:0"));
    struct gate *gate = gate_new(&public, &err);
    int patient = dial(&public), impatient = dial(&public);

    say(patient, "\26hello"); /* starts as TLS does */
    UNTIL(holds(2));
    close(impatient);
    UNTIL(holds(1));

    gate_set_target(gate, &private);
    turn();
    assert_true(holds(1));
    assert_int_equal(listen(server, 1), 0);
    UNTIL((accepted = accept(server, NULL, NULL)) >= 0);
    expect_text("held bytes", hear(accepted), "\26hello");

    gate_set_target(gate, NULL);
    say(accepted, "still here");
    expect_text("relayed", hear(patient), "still here");
    gate_free(gate);
    expect_text("cut", hear(patient), "");
    close(patient);
    close(accepted);
    close(server);
}

static void addresses_are_numeric(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"10.0.0.1:443", "10.0.0.1:443"},
        {":80", "0.0.0.0:80"},
        {"localhost:0", "127.0.0.1:0"},
        {"[fd00:0::1]:65535", "[fd00::1]:65535"},
        {"10.0.0.1"},
        {"10.0.0.1:"},
        {"10.0.0.1:65536"},
        {"10.0.0.1:-1"},
        {"fd00::1:443"},
        {"[10.0.0.1]:443"},
        {"[:443"},
        {"example.com:443"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct address address;

        expect_text(rows[i][0], address_parse(&address, rows[i][0]) ? address_text(&address) : NULL,
                    rows[i][1]);
    }
}

static int free_globals(void **state UNUSED)
{
    metrics_reset();
    loop_free();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_direction_ends_and_the_other_goes_on),
        TEST(a_slow_reader_pauses_its_source_and_loses_nothing),
        TEST(last_words_arrive_although_writing_to_their_sender_failed),
        TEST(a_relay_can_be_cut_before_it_has_run),
        TEST(a_ping_waits_until_the_servers_output_is_delivered),
        TEST(no_other_frame_waits_and_all_keep_their_order),
        TEST(a_tls_client_that_has_closed_its_half_still_gets_all_that_was_queued),
        TEST(the_gate_holds_clients_until_its_target_listens),
        TEST(last_words_arrive_over_tls_too),
        TEST(addresses_are_numeric),
    };

    return cmocka_run_group_tests(tests, NULL, free_globals);
}
