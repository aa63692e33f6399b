#include "base/file.h"
#include "net/loop.h"
#include "net/monitor.h"
#include "support/expect.h"

#include <string.h>
#include <unistd.h>

/* How often it has been asked, and from which time on it says yes. */
static unsigned questions, ready_from;

static bool is_ready(void *arg UNUSED)
{
    return ++questions >= ready_from;
}

static int send_probe(const struct address *address)
{
    static const char request[] = "GET /readyz HTTP/1.1\r\nHost: here\r\n\r\n";
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    assert_int_equal(connect(fd, &address->any, address_size(address)), 0);
    assert_true(file_write_all(fd, request, strlen(request)));
    return fd;
}

static long probe(const struct address *address)
{
    AUTO_FD int fd = send_probe(address);
    char reply[256] = {0};

    while (recv(fd, reply, sizeof reply - 1, MSG_DONTWAIT) < 0)
        event_base_loop(loop_base(), EVLOOP_ONCE);
    return strtol(reply + strlen("HTTP/1.1 "), NULL, 10);
}

static struct monitor *start(struct address *address)
{
    assert_true(address_parse(address, "127.0.0.1:0"));
    questions = 0;
    ready_from = UINT32_MAX;
    return monitor_new(address, (struct monitor_options){"test", is_ready}, &(struct err){0});
}

static void a_probe_waits_for_the_start_but_not_for_ever_and_never_later(void **state UNUSED)
{
    struct address address;
    struct monitor *monitor = start(&address);

    assert_int_equal(probe(&address), 503);

    ready_from = questions + 3;
    assert_int_equal(probe(&address), 200);

    ready_from = questions + 2;
    assert_int_equal(probe(&address), 503);
    monitor_free(monitor);
    loop_free();
}

static void it_can_stop_while_a_probe_waits(void **state UNUSED)
{
    struct address address;
    struct monitor *monitor = start(&address);
    int fd = send_probe(&address);

    while (!questions)
        event_base_loop(loop_base(), EVLOOP_ONCE);
    monitor_free(monitor);
    event_base_loop(loop_base(), EVLOOP_NONBLOCK);
    file_close(&fd);
    loop_free();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_probe_waits_for_the_start_but_not_for_ever_and_never_later),
        TEST(it_can_stop_while_a_probe_waits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
