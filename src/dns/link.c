#include "dns/link.h"

#include "net/loop.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <netinet/tcp.h>
#include <string.h>

#define GREETING_LIMIT (10 * SECOND)

enum {
    MAX_GREETING = 256,
    MAX_BUFFERED = 32 << 20,
    /* A node that dies says nothing. The kernel then ends the link in these many seconds. */
    PROBE_AFTER = 3,
    SILENCE_LIMIT = 6,
};

struct dns_link {
    struct bufferevent *stream;
    struct dns_link_owner owner;
    struct timer end;
    bool is_trusted;
};

static void end(void *arg)
{
    const struct dns_link *link = arg;
    SCRATCH;

    link->owner.on_closed(link->owner.arg);
}

static void on_event(struct bufferevent *stream UNUSED, short what, void *link)
{
    if (what != BEV_EVENT_CONNECTED)
        end(link);
}

static bool take_line(const struct dns_link *link, char *line, size_t len)
{
    SCRATCH;
    const json_t *message = js_parse(line, len, NULL);

    free(line);
    return json_is_object(message) && link->owner.on_message(link->owner.arg, message);
}

static void on_readable(struct bufferevent *stream, void *arg)
{
    struct dns_link *link = arg;
    struct evbuffer *input = bufferevent_get_input(stream);
    bool ok = true;
    size_t len;

    for (char *line; ok && (line = evbuffer_readln(input, &len, EVBUFFER_EOL_LF));)
        ok = take_line(link, line, len);
    if (!ok || evbuffer_get_length(input) > (link->is_trusted ? MAX_BUFFERED : MAX_GREETING))
        end(link);
}

static void notice_silence(int fd)
{
    address_tune_connection(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_AFTER}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){SILENCE_LIMIT * SECOND}, sizeof(int));
}

struct dns_link *dns_link_accept(int fd, struct dns_link_owner owner)
{
    struct dns_link *link = NEW(struct dns_link);

    *link = (struct dns_link){
        bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS),
        owner,
        {end, link}};
    notice_silence(fd);
    bufferevent_setcb(link->stream, on_readable, NULL, on_event, link);
    bufferevent_enable(link->stream, EV_READ);
    timer_start(&link->end, GREETING_LIMIT);
    return link;
}

struct dns_link *dns_link_dial(const struct address *address, struct dns_link_owner owner)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct dns_link *link = dns_link_accept(fd, owner);

    if (fd < 0 ||
        bufferevent_socket_connect(link->stream, &address->any, (int)address_size(address)))
        timer_start(&link->end, 0);
    return link;
}

void dns_link_free(struct dns_link *link)
{
    if (!link)
        return;
    timer_stop(&link->end);
    bufferevent_free(link->stream);
    free(link);
}

void dns_link_trust(struct dns_link *link, struct dns_link_owner owner)
{
    link->owner = owner;
    link->is_trusted = true;
    timer_stop(&link->end);
}

void dns_link_send(struct dns_link *link, const json_t *message)
{
    const char *text = js_dump(message);

    if (evbuffer_get_length(bufferevent_get_output(link->stream)) > MAX_BUFFERED) {
        timer_start(&link->end, 0);
        return;
    }
    bufferevent_write(link->stream, text, strlen(text));
    bufferevent_write(link->stream, "\n", 1);
}
