#include "dns/access.h"

#include "base/log.h"
#include "dns/counters.h"
#include "net/cidr.h"
#include "net/loop.h"

#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#define LOG_INTERVAL (10 * MINUTE)

enum {
    MAX_WAITING = 256,
    MAX_WAITING_OF_ONE = 16, /* so that a flood leaves room for others */
};

struct waiting {
    TAILQ_ENTRY(waiting) link;
    struct dns_arrival arrival;
    int64_t until;
    char bytes[];
};

struct dns_access {
    const json_t *ranges;
    struct dns_clients *clients;
    void (*serve)(void *arg, const struct dns_arrival *arrival);
    void *arg;
    TAILQ_HEAD(, waiting) waiting; /* the oldest first */
    struct timer timer;
    int64_t silent_until;
};

/* A socket for both families shows IPv4 inside IPv6. */
static const char *ip_of(const struct dns_arrival *arrival)
{
    const char *ip = address_ip(&arrival->peer);

    return text_starts(ip, "::ffff:") ? ip + strlen("::ffff:") : ip;
}

static void drop(const struct dns_arrival *arrival)
{
    dns_count(DNS_DROPPED, "stranger");
    if (arrival->fd >= 0)
        close(arrival->fd);
}

static void refuse(struct dns_access *access, const struct dns_arrival *arrival)
{
    drop(arrival);
    if (clock_monotonic() < access->silent_until)
        return;
    access->silent_until = clock_monotonic() + LOG_INTERVAL;
    log_info("DNS does not answer %s, which is no pod of this tenant and no node of one; if its "
             "pods ask from there, as through a NAT gateway, list who may ask in dns.clients",
             ip_of(arrival));
}

static void review(void *arg)
{
    struct dns_access *access = arg;
    int64_t now = clock_monotonic();

    for (struct waiting *each = TAILQ_FIRST(&access->waiting), *next; each; each = next) {
        const char *ip = ip_of(&each->arrival);
        bool is_known = dns_clients_has(access->clients, ip);

        next = TAILQ_NEXT(each, link);
        if (!is_known && now < each->until)
            continue;
        if (is_known || dns_clients_adopt(access->clients, ip))
            access->serve(access->arg, &each->arrival);
        else
            refuse(access, &each->arrival);
        TAILQ_REMOVE(&access->waiting, each, link);
        free(each);
    }
    if (!TAILQ_EMPTY(&access->waiting))
        timer_start(&access->timer, TAILQ_FIRST(&access->waiting)->until - now);
}

static void on_clients(void *arg)
{
    struct dns_access *access = arg;

    if (!TAILQ_EMPTY(&access->waiting))
        timer_start(&access->timer, 0);
}

static bool is_same_ip(const struct address *a, const struct address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

static bool has_room(const struct dns_access *access, const struct address *peer)
{
    size_t all = 0, same = 0;

    for (const struct waiting *each = TAILQ_FIRST(&access->waiting); each;
         each = TAILQ_NEXT(each, link), all++)
        same += is_same_ip(&each->arrival.peer, peer);
    return all < MAX_WAITING && same < MAX_WAITING_OF_ONE;
}

static void keep_waiting(struct dns_access *access, const struct dns_arrival *arrival)
{
    struct waiting *waiting = xrealloc(NULL, sizeof *waiting + arrival->query.len);

    waiting->arrival = *arrival;
    waiting->arrival.query.start = waiting->bytes;
    waiting->until = clock_monotonic() + DNS_CLIENT_WAIT;
    if (arrival->query.len)
        memcpy(waiting->bytes, arrival->query.start, arrival->query.len);
    if (TAILQ_EMPTY(&access->waiting))
        timer_start(&access->timer, DNS_CLIENT_WAIT);
    TAILQ_INSERT_TAIL(&access->waiting, waiting, link);
}

static bool is_allowed(const struct dns_access *access, const struct dns_arrival *arrival)
{
    if (json_array_size(access->ranges))
        return cidr_list_contains(access->ranges, ip_of(arrival)) ||
               cidr_list_contains(access->ranges, address_ip(&arrival->peer));
    return !access->clients || dns_clients_has(access->clients, ip_of(arrival));
}

void dns_access_check(struct dns_access *access, const struct dns_arrival *arrival)
{
    if (is_allowed(access, arrival))
        access->serve(access->arg, arrival);
    else if (!json_array_size(access->ranges) && has_room(access, &arrival->peer))
        keep_waiting(access, arrival);
    else
        drop(arrival);
}

struct dns_access *dns_access_new(const json_t *ranges, struct dns_clients *clients,
                                  void (*serve)(void *arg, const struct dns_arrival *arrival),
                                  void *arg)
{
    struct dns_access *access = NEW(struct dns_access);

    *access = (struct dns_access){ranges, clients, serve, arg, .timer = {review, access}};
    TAILQ_INIT(&access->waiting);
    if (clients)
        dns_clients_watch(clients, on_clients, access);
    return access;
}

void dns_access_free(struct dns_access *access)
{
    if (access->clients)
        dns_clients_watch(access->clients, NULL, NULL);
    timer_stop(&access->timer);
    for (struct waiting *each = TAILQ_FIRST(&access->waiting), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        drop(&each->arrival);
        free(each);
    }
    free(access);
}
