#include "dns/exchange.h"

#include "base/arena.h"
#include "base/digest.h"
#include "net/loop.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <unistd.h>

/* Two tries end before a client's own five seconds. */
#define TIMEOUT (2 * SECOND)

enum {
    MAX_DATAGRAM = 4096
};

struct dns_exchange {
    struct address resolver;
    ldns_pkt *query;
    struct event *datagrams;
    struct bufferevent *stream;
    struct timer timeout;
    void (*done)(void *arg, ldns_pkt *answer);
    void *arg;
};

bool dns_stream_take(struct evbuffer *input, struct span *message)
{
    uint16_t prefix;

    if (evbuffer_copyout(input, &prefix, sizeof prefix) < (ssize_t)sizeof prefix ||
        evbuffer_get_length(input) < sizeof prefix + ntohs(prefix))
        return false;

    char *bytes = scratch_alloc(ntohs(prefix) + 1);
    evbuffer_drain(input, sizeof prefix);
    evbuffer_remove(input, bytes, ntohs(prefix));
    *message = (struct span){bytes, ntohs(prefix)};
    return true;
}

void dns_stream_put(struct evbuffer *output, struct span message)
{
    uint16_t prefix = htons((uint16_t)message.len);

    evbuffer_add(output, &prefix, sizeof prefix);
    evbuffer_add(output, message.start, message.len);
}

void dns_exchange_cancel(struct dns_exchange *exchange)
{
    loop_close(&exchange->datagrams);
    if (exchange->stream)
        bufferevent_free(exchange->stream);
    timer_stop(&exchange->timeout);
    free(exchange);
}

static void finish(struct dns_exchange *exchange, ldns_pkt *answer)
{
    struct dns_exchange ended = *exchange;

    dns_exchange_cancel(exchange);
    ended.done(ended.arg, answer);
}

static void give_up(void *exchange)
{
    finish(exchange, NULL);
}

static bool answers(const ldns_pkt *answer, const ldns_pkt *query)
{
    const ldns_rr *asked = dns_packet_question(query);
    const ldns_rr *echoed = answer ? dns_packet_question(answer) : NULL;

    return echoed && ldns_pkt_qr(answer) && ldns_pkt_id(answer) == ldns_pkt_id(query) &&
           ldns_rr_get_type(echoed) == ldns_rr_get_type(asked) &&
           ldns_rr_get_class(echoed) == ldns_rr_get_class(asked) &&
           !ldns_dname_compare(ldns_rr_owner(echoed), ldns_rr_owner(asked));
}

static void on_stream_data(struct bufferevent *stream, void *arg)
{
    struct dns_exchange *exchange = arg;
    struct span message;
    SCRATCH;

    if (!dns_stream_take(bufferevent_get_input(stream), &message))
        return;

    AUTO_PACKET ldns_pkt *answer = dns_packet_parse(message);
    finish(exchange, answers(answer, exchange->query) ? answer : NULL);
}

static void on_stream_event(struct bufferevent *stream UNUSED, short what, void *exchange)
{
    SCRATCH;

    if (!(what & BEV_EVENT_CONNECTED))
        give_up(exchange);
}

static void ask_over_tcp(struct dns_exchange *exchange)
{
    int fd =
        socket(exchange->resolver.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    loop_close(&exchange->datagrams);
    timer_start(&exchange->timeout, fd < 0 ? 0 : TIMEOUT);
    if (fd < 0)
        return;
    exchange->stream =
        bufferevent_socket_new(loop_base(), fd, BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    bufferevent_setcb(exchange->stream, on_stream_data, NULL, on_stream_event, exchange);
    dns_stream_put(bufferevent_get_output(exchange->stream), dns_packet_bytes(exchange->query));
    bufferevent_enable(exchange->stream, EV_READ);
    bufferevent_socket_connect(exchange->stream, &exchange->resolver.any,
                               (int)address_size(&exchange->resolver));
}

/* A cut may fall inside a record, so only the header of such an answer is read. */
static bool says_truncated(struct span message, const ldns_pkt *query)
{
    const uint8_t *header = (const uint8_t *)message.start;

    return message.len >= DNS_HEADER_SIZE && LDNS_ID_WIRE(header) == ldns_pkt_id(query) &&
           LDNS_QR_WIRE(header) && LDNS_TC_WIRE(header);
}

static void on_datagram(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct dns_exchange *exchange = arg;
    char bytes[MAX_DATAGRAM];
    ssize_t len = recv(fd, bytes, sizeof bytes, 0);
    SCRATCH;

    if (len < 0) {
        if (errno != EAGAIN && errno != EINTR)
            give_up(exchange);
        return;
    }

    struct span message = {bytes, (size_t)len};
    AUTO_PACKET ldns_pkt *answer = dns_packet_parse(message);
    if (says_truncated(message, exchange->query))
        ask_over_tcp(exchange);
    else if (answers(answer, exchange->query))
        finish(exchange, answer);
}

struct dns_exchange *dns_exchange_start(const struct address *resolver, ldns_pkt *query,
                                        void (*done)(void *arg, ldns_pkt *answer), void *arg)
{
    struct dns_exchange *exchange = NEW(struct dns_exchange);
    int fd = socket(resolver->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *exchange = (struct dns_exchange){*resolver, query, .timeout = {give_up, exchange},
                                      .done = done, .arg = arg};
    ldns_pkt_set_id(query, (uint16_t)random_below(UINT16_MAX + 1));

    /* The kernel picks the port at random, and lets in only what comes from the resolver. */
    struct span bytes = dns_packet_bytes(query);
    bool is_sent = fd >= 0 && !connect(fd, &resolver->any, address_size(resolver)) &&
                   send(fd, bytes.start, bytes.len, 0) >= 0;
    if (fd >= 0) {
        exchange->datagrams =
            event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_datagram, exchange);
        event_add(exchange->datagrams, NULL);
    }
    timer_start(&exchange->timeout, is_sent ? TIMEOUT : 0);
    return exchange;
}
