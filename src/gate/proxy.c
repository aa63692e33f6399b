#include "gate/proxy.h"

#include "gate/call.h"
#include "store/store.h"

enum {
    MAX_NEEDS = 10
};

static void retry_all(const struct proxy *proxy)
{
    struct call *call;

    LIST_FOREACH (call, &proxy->calls, entry)
        call_retry_now(call);
}

static void close_idle(struct proxy *proxy)
{
    upstream_pool_close_idle(&proxy->plain);
    upstream_pool_close_idle(&proxy->front_proxy);
}

/* Even asleep, an Event may expire. */
static void on_commit(void *arg, const struct db_history *history)
{
    struct proxy *proxy = arg;
    bool concerns_all = changes_take(&proxy->changes, history, store_revision(proxy->options.store),
                                     clock_monotonic());
    const struct call *call;

    if (proxy_is_open(proxy))
        return;
    LIST_FOREACH (call, &proxy->calls, entry)
        if (call->watch &&
            (call->watch->follows_leases || (concerns_all && proxy->state == PROXY_ASLEEP)))
            call_nudge(call);
}

bool proxy_reload(struct proxy *proxy, struct err *err)
{
    if (!tls_contexts_load(&proxy->tls, &proxy->options.files, err))
        return false;
    close_idle(proxy);
    proxy->plain.tls = proxy->tls.plain;
    proxy->front_proxy.tls = proxy->tls.front_proxy;
    return true;
}

struct proxy *proxy_new(const struct proxy_options *options, struct err *err)
{
    struct proxy *proxy = NEW_WITH(struct proxy, *options);

    if (!proxy_reload(proxy, err)) {
        free(proxy);
        return NULL;
    }
    TAILQ_INIT(&proxy->clients);
    precedents_start(&proxy->precedents);
    if (options->store) {
        changes_start(&proxy->changes, options->prefix, store_revision(options->store));
        store_follow(options->store, on_commit, proxy);
    }
    return proxy;
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    if (proxy->options.store)
        store_follow(proxy->options.store, NULL, NULL);
    close_idle(proxy);
    tls_contexts_free(&proxy->tls);
    changes_free(&proxy->changes);
    precedents_clear(&proxy->precedents);
    need_free(&proxy->last_need);
    need_free(&proxy->expected);
    positions_clear(&proxy->positions);
    leaders_clear(&proxy->leaders);
    free(proxy);
}

void proxy_forget_precedents(struct proxy *proxy)
{
    precedents_clear(&proxy->precedents);
}

static void on_handshake(void *arg, SSL *tls)
{
    struct proxy_client *client = arg;

    client->certificate = client_certificate_read(tls, client->proxy->options.minor);
    client->is_known = client_certificate_is_valid(&client->certificate, clock_now());
}

static void on_exchange(void *client, struct exchange *exchange)
{
    call_start(client, exchange);
}

static void on_connection_end(void *arg)
{
    const struct proxy_client *client = arg;

    client->on_end(client->arg);
}

struct proxy_client *proxy_accept(struct proxy *proxy, int fd, void (*on_end)(void *arg), void *arg)
{
    static const struct http_observer observer = {on_handshake, on_exchange, on_connection_end};
    struct proxy_client *client =
        NEW_WITH(struct proxy_client, .proxy = proxy, .on_end = on_end, .arg = arg);

    getpeername(fd, &client->peer.any, &(socklen_t){sizeof client->peer});
    client->connection = http_connection_new(proxy->tls.server, fd, &observer, client);
    if (!client->connection) {
        free(client);
        return NULL;
    }
    client->eviction = (struct timer){on_connection_end, client};
    TAILQ_INSERT_TAIL(&proxy->clients, client, link);
    return client;
}

void proxy_client_free(struct proxy_client *client)
{
    http_connection_free(client->connection);
    timer_stop(&client->eviction);
    TAILQ_REMOVE(&client->proxy->clients, client, link);
    client_certificate_free(&client->certificate);
    free(client);
}

void proxy_set_target(struct proxy *proxy, const struct address *target)
{
    if (proxy->has_target && !target) {
        changes_end_run(&proxy->changes);
        close_idle(proxy);
    }
    proxy->has_target = target != NULL;
    if (target)
        proxy->target = *target;
    proxy->has_warned = false;
    retry_all(proxy);
}

void proxy_hold_health_checks(struct proxy *proxy, bool holds)
{
    proxy->holds_health_checks = holds;
    retry_all(proxy);
}

void proxy_set_state(struct proxy *proxy, enum proxy_state state)
{
    struct call *call;

    if (proxy->state == PROXY_WAKING)
        proxy->awake_at = clock_monotonic();
    proxy->state = state;
    if (state == PROXY_ASLEEP) {
        LIST_FOREACH (call, &proxy->calls, entry)
            call_detach(call);
        close_idle(proxy);
    }
    retry_all(proxy);
}

bool proxy_is_busy(const struct proxy *proxy)
{
    const struct call *call;

    LIST_FOREACH (call, &proxy->calls, entry)
        if (call->why)
            return true;
    return false;
}

static const struct need *expected_need(struct proxy *proxy)
{
    if (clock_monotonic() < proxy->expected_by)
        return &proxy->expected;

    const struct leader *leader = leaders_outdated(&proxy->leaders, &proxy->options);
    return leader ? &leader->need : NULL;
}

bool proxy_is_settled(struct proxy *proxy)
{
    struct call *call;

    LIST_FOREACH (call, &proxy->calls, entry)
        if (call->why || call_unsettled(call))
            return false;
    return !expected_need(proxy);
}

void proxy_settle(struct proxy *proxy)
{
    struct call *call;

    LIST_FOREACH (call, &proxy->calls, entry)
        call_settle(call);
}

int64_t proxy_last_need(const struct proxy *proxy)
{
    return proxy->last_need.at;
}

static void add_open_needs(struct proxy *proxy, const char *(*why_of)(struct call *), json_t *list)
{
    struct need need = {0};
    struct call *call;

    LIST_FOREACH (call, &proxy->calls, entry) {
        const char *why = json_array_size(list) < MAX_NEEDS ? why_of(call) : NULL;

        if (why) {
            call_describe(call, why, &need);
            json_array_append(list, need_json(&need));
        }
    }
    need_free(&need);
}

static const char *why_lasting(struct call *call)
{
    return call->why;
}

json_t *proxy_needs(struct proxy *proxy, int64_t since)
{
    const struct need *expected = expected_need(proxy);
    json_t *list = json_array();

    add_open_needs(proxy, why_lasting, list);
    if (proxy->last_need.why && proxy->last_need.at > since &&
        !js_find(list, "request", proxy->last_need.request))
        json_array_append(list, need_json(&proxy->last_need));
    /* The rest is mended only once nothing else keeps the tenant awake. */
    if (json_array_size(list))
        return list;
    add_open_needs(proxy, call_unsettled, list);
    if (expected)
        json_array_append(list, need_json(expected));
    return list;
}
