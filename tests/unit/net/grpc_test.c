#include "support/expect.h"
#include "support/folder.h"

#include "net/grpc_client.h"
#include "net/grpc_server.h"
#include "net/loop.h"
#include "store/etcd.pb-c.h"

#include <string.h>

enum {
    MESSAGE_LIMIT = 4 << 20,
    PENDING_LIMIT = 100000,
};

static struct {
    struct grpc_server *server;
    struct grpc_client *client;
    struct grpc_call *held[128];
    size_t held_count, most_held, waiting, successes;
    struct timer release;
    struct grpc_status status;
    size_t reply_len;
} rig;

static void echo(struct grpc_call *call, const struct grpc_method *method UNUSED, const char *bytes,
                 size_t len, void *arg UNUSED)
{
    struct buf reply = {0};

    buf_add(&reply, bytes, len);
    grpc_call_send(call, &reply);
    grpc_call_finish(call, &(struct grpc_status){GRPC_OK});
}

static void refuse(struct grpc_call *call, const struct grpc_method *method,
                   const char *bytes UNUSED, size_t len UNUSED, void *arg UNUSED)
{
    grpc_call_finish(call, method->detail);
}

static void release(void *arg UNUSED)
{
    while (rig.held_count)
        echo(rig.held[--rig.held_count], NULL, "", 0, NULL);
}

/* With a detail, it answers a little later. */
static void hold(struct grpc_call *call, const struct grpc_method *method, const char *bytes UNUSED,
                 size_t len UNUSED, void *arg UNUSED)
{
    rig.held[rig.held_count++] = call;
    if (rig.held_count > rig.most_held)
        rig.most_held = rig.held_count;
    if (method->detail)
        timer_start(&rig.release, 20);
}

static void start_server(void)
{
    static const struct grpc_status refusal = {GRPC_NOT_FOUND, "100% gone\r\nx: é"};
    static const struct grpc_method methods[] = {{"/t/Echo", echo},
                                                 {"/t/Refuse", refuse, &refusal},
                                                 {"/t/Hold", hold},
                                                 {"/t/Slow", hold, ""}};
    struct grpc_service service = {methods, COUNT(methods), MESSAGE_LIMIT, PENDING_LIMIT};
    struct err err;

    rig.server = grpc_server_new("socket", &service, &err);
    assert_non_null(rig.server);
}

static void stop_server(void *arg UNUSED)
{
    grpc_server_free(rig.server);
    rig.server = NULL;
}

static int setup(void **state)
{
    struct err err;

    test_setup(state);
    memset(&rig, 0, sizeof rig);
    rig.release.fire = release;
    start_server();
    rig.client = grpc_client_new("unix://socket", NULL, &err);
    return !rig.client;
}

static int teardown(void **state)
{
    grpc_client_free(rig.client);
    stop_server(NULL);
    release(NULL);
    timer_stop(&rig.release);
    loop_free();
    return test_teardown(state);
}

#define RIG_TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

static void on_reply(void *arg UNUSED, const struct grpc_status *status, const void *reply)
{
    rig.status = *status;
    rig.reply_len = reply ? ((const Etcd__KeyValue *)reply)->value.len : SIZE_MAX;
    rig.successes += reply != NULL;
    if (--rig.waiting == 0)
        loop_stop();
}

static void start_call(const char *path, size_t len, int64_t timeout)
{
    Etcd__KeyValue message = ETCD__KEY_VALUE__INIT;

    message.value = (ProtobufCBinaryData){len, scratch_alloc(len)};
    rig.waiting++;
    grpc_client_call(
        rig.client,
        &(struct grpc_request){path, &message.base, &etcd__key_value__descriptor, timeout},
        on_reply, NULL);
}

static enum grpc_code call(const char *path, size_t len, int64_t timeout)
{
    start_call(path, len, timeout);
    loop_run();
    return rig.status.code;
}

static void test_messages_of_any_size_pass(void **state UNUSED)
{
    static const size_t sizes[] = {0, 1, 16376, 16384, 65536, 3 << 20};

    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_int_equal(call("/t/Echo", sizes[i], MINUTE), GRPC_OK);
        assert_int_equal(rig.reply_len, sizes[i]);
    }
}

static void test_errors_arrive_whole_and_spare_the_connection(void **state UNUSED)
{
    assert_int_equal(call("/t/Refuse", 0, MINUTE), GRPC_NOT_FOUND);
    expect_text("text", rig.status.text, "100% gone\r\nx: é");
    assert_int_equal(call("/t/Other", 0, MINUTE), GRPC_UNIMPLEMENTED);
    assert_int_equal(call("/t/Echo", MESSAGE_LIMIT, MINUTE), GRPC_RESOURCE_EXHAUSTED);
    assert_int_equal(call("/t/Hold", 0, 50), GRPC_DEADLINE_EXCEEDED);
    release(NULL);
    assert_int_equal(call("/t/Echo", 0, MINUTE), GRPC_OK);
}

static void test_a_busy_server_stops_reading(void **state UNUSED)
{
    for (int i = 0; i < 100; i++)
        start_call("/t/Slow", 10000, MINUTE);
    loop_run();
    assert_int_equal(rig.successes, 100);
    assert_in_range(rig.most_held, 1, PENDING_LIMIT / 10000 + 2);
}

static void test_the_client_outlives_its_server(void **state UNUSED)
{
    struct timer stop = {stop_server};

    timer_start(&stop, 20);
    assert_int_equal(call("/t/Hold", 0, MINUTE), GRPC_UNAVAILABLE);
    assert_int_equal(call("/t/Echo", 0, MINUTE), GRPC_UNAVAILABLE);
    start_server();
    assert_int_equal(call("/t/Echo", 0, MINUTE), GRPC_OK);
    start_call("/t/Hold", 0, MINUTE); /* dropped by the teardown */
}

static void test_bad_urls_are_refused(void **state UNUSED)
{
    static const char *const rows[][2] = {
        {"127.0.0.1:1", "must start with"},
        {"http://127.0.0.1", "needs a host and a port"},
        {"http://[::1]", "needs a host and a port"},
        {"https://127.0.0.1:1", "TLS is not set up"},
    };
    struct err err;

    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_null(grpc_client_new(rows[i][0], NULL, &err));
        expect_contains(rows[i][0], err.text, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_messages_of_any_size_pass),
        RIG_TEST(test_errors_arrive_whole_and_spare_the_connection),
        RIG_TEST(test_a_busy_server_stops_reading),
        RIG_TEST(test_the_client_outlives_its_server),
        TEST(test_bad_urls_are_refused),
    };

    return cmocka_run_group_tests(tests, folder_setup, folder_teardown);
}
