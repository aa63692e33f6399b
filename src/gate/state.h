/* What the files of the proxy share. */
#pragma once

#include "gate/http/connection.h"
#include "gate/http/upstream.h"
#include "gate/leaders.h"
#include "gate/positions.h"
#include "gate/precedents.h"
#include "gate/proxy_options.h"
#include "gate/watch.h"
#include "net/loop.h"

struct proxy {
    struct proxy_options options;
    struct tls_contexts tls;
    struct upstream_pool plain, front_proxy;
    enum proxy_state state;
    int64_t awake_at; /* when its last wake ended; 0 for none */
    bool has_target, holds_health_checks;
    struct address target;

    LIST_HEAD(, call) calls; /* that are not over */
    size_t call_count, head_bytes;
    /* Exchanges that began before their client was authenticated, until their replies are sent. */
    size_t stranger_count;
    TAILQ_HEAD(, proxy_client) clients; /* the oldest first */

    struct changes changes;
    struct precedents precedents;
    struct positions positions;
    struct leaders leaders;
    struct need last_need;
    /* A request whose successor will need the API server too, and by when that will have come. */
    struct need expected;
    int64_t expected_by;
    bool has_warned; /* of a failure to connect to this target */
};

struct proxy_client {
    TAILQ_ENTRY(proxy_client) link;
    struct proxy *proxy;
    struct http_connection *connection;
    struct address peer;
    struct client_certificate certificate;
    bool is_known; /* it has been authenticated */
    size_t stranger_count;
    struct timer eviction;
    void (*on_end)(void *arg);
    void *arg;
};

/* One exchange, from its request's head to the end of its reply. Times are monotonic. */
struct call {
    LIST_ENTRY(call) entry;
    struct proxy *proxy;
    struct proxy_client *client;
    struct exchange *exchange;
    struct event *due;
    struct timer timer;
    size_t head_bytes;
    bool is_stranger;
    int64_t began_at, asked_at, retry_at, retry_pause;
    int64_t deadline; /* for its body or the API server to come, and later of its watch */
    /* Why it keeps the tenant awake, as a constant. NULL while it could be answered asleep. */
    const char *why;

    struct upstream *upstream;
    struct message answer; /* from the API server */
    bool has_answer;       /* its head has been dealt with */
    bool is_copied;
    struct buf copy; /* of its body, for a precedent */

    struct store_swap *swap;
    bool swap_failed;

    struct watch *watch;
    bool is_probing; /* it was opened for a moment, to get a bookmark */
    int64_t probed_at;
    unsigned retries;
};

static inline bool proxy_is_open(const struct proxy *proxy)
{
    return proxy->has_target && proxy->state != PROXY_ASLEEP;
}
