#include "dns/primary.h"

#include "base/log.h"
#include "dns/counters.h"
#include "dns/link.h"
#include "net/loop.h"

#define FIRST_RETRY (SECOND / 4)
#define LAST_RETRY (30 * SECOND)
/* So that the answer is there before the secondary's own wait ends. */
#define VERDICT_AFTER (DNS_CLIENT_WAIT * 3 / 4)
#define REVIEW_DELAY SECOND

enum {
    MAX_DOUBTS = 256
};

struct secondary {
    struct dns_primary *primary;
    const char *id; /* its key in the map */
    struct address address;
    struct dns_link *link;
    enum dns_secondary_state state;
    bool has_greeted, is_released;
    unsigned failures;
    struct timer retry;
};

struct dns_primary {
    struct dns_primary_options is;
    struct map secondaries;
    struct map changed; /* keys of the table that are yet to be sent */
    struct map allowed; /* the addresses that secondaries know */
    struct map doubts;  /* an address that one asked about -> when it is judged */
    struct timer flush, review, verdict;
    bool expects_clients, has_successor;
};

static void send_to_all(const struct dns_primary *self, const json_t *message)
{
    MAP_EACH (entry, &self->secondaries) {
        const struct secondary *secondary = entry->value;

        if (secondary->has_greeted && !secondary->is_released)
            dns_link_send(secondary->link, message);
    }
}

static json_t *service_message(const struct dns_primary *self, const char *key)
{
    return json_pack("{ss so*}", "service", key, "is", dns_table_export(self->is.table, key));
}

static json_t *client_message(const char *ip, bool is_allowed)
{
    return json_pack("{ss sb}", "client", ip, "allowed", is_allowed);
}

static json_t *outlook_message(const struct dns_primary *self)
{
    return json_pack("{s{sb sb}}", "expect", "clients", self->expects_clients, "primary",
                     self->has_successor);
}

static json_t *settings_message(const struct dns_primary *self)
{
    return json_pack("{so}", "settings", js_copy(self->is.settings));
}

static void flush(void *arg)
{
    struct dns_primary *self = arg;

    MAP_EACH (entry, &self->changed) {
        SCRATCH;

        send_to_all(self, service_message(self, entry->key));
    }
    map_clear(&self->changed, NULL);
}

static void on_table(void *arg, const char *key)
{
    struct dns_primary *self = arg;

    if (!self->secondaries.count)
        return;
    map_put(&self->changed, key, self);
    if (!timer_pending(&self->flush))
        timer_start(&self->flush, 0);
}

static void allow(struct dns_primary *self, const char *ip)
{
    if (!map_put(&self->allowed, ip, self))
        send_to_all(self, client_message(ip, true));
}

static void review(void *arg)
{
    struct dns_primary *self = arg;

    MAP_EACH (entry, &self->allowed) {
        SCRATCH;

        if (dns_clients_has(self->is.clients, entry->key))
            continue;
        send_to_all(self, client_message(entry->key, false));
        map_remove(&self->allowed, entry->key);
    }
}

static void on_pod(void *arg, struct cache_event *event)
{
    struct dns_primary *self = arg;

    if (!cache_event_changed_any(event, "spec.nodeName status.podIPs status.hostIP status.phase"))
        return;
    JS_EACH (ip, dns_clients_addresses(self->is.clients, cache_event_after(event)))
        allow(self, js_str(ip, ""));
    if (!timer_pending(&self->review))
        timer_start(&self->review, REVIEW_DELAY);
    if (self->expects_clients != dns_clients_expects_more(self->is.clients)) {
        self->expects_clients = !self->expects_clients;
        send_to_all(self, outlook_message(self));
    }
}

static void judge_doubts(void *arg)
{
    struct dns_primary *self = arg;
    int64_t now = clock_monotonic(), next = INT64_MAX;

    MAP_EACH (entry, &self->doubts) {
        int64_t due = *(int64_t *)entry->value;

        if (due > now) {
            next = due < next ? due : next;
            continue;
        }
        if (dns_clients_has(self->is.clients, entry->key) ||
            dns_clients_adopt(self->is.clients, entry->key))
            allow(self, entry->key);
        free(map_remove(&self->doubts, entry->key));
    }
    if (next != INT64_MAX)
        timer_start(&self->verdict, next - now);
}

static void consider(struct dns_primary *self, const char *ip)
{
    if (!address_from_ip(&(struct address){0}, ip, 0))
        return;
    if (dns_clients_has(self->is.clients, ip)) {
        allow(self, ip);
    } else if (self->doubts.count < MAX_DOUBTS && !map_get(&self->doubts, ip)) {
        map_put(&self->doubts, ip, NEW_WITH(int64_t, clock_monotonic() + VERDICT_AFTER));
        if (!timer_pending(&self->verdict))
            timer_start(&self->verdict, VERDICT_AFTER);
    }
}

static void send_everything(const struct dns_primary *self, struct dns_link *link)
{
    dns_link_send(link, json_pack("{ss}", "token", self->is.token));
    MAP_EACH (entry, &self->is.table->services) {
        SCRATCH;

        dns_link_send(link, service_message(self, entry->key));
    }
    MAP_EACH (entry, &self->allowed) {
        SCRATCH;

        dns_link_send(link, client_message(entry->key, true));
    }
    dns_link_send(link, outlook_message(self));
    dns_link_send(link, settings_message(self));
}

static void enter(struct secondary *secondary, enum dns_secondary_state state)
{
    const struct dns_primary *self = secondary->primary;

    if (secondary->state == state)
        return;
    secondary->state = state;
    self->is.on_state(self->is.arg);
}

static bool on_message(void *arg, const json_t *message)
{
    struct secondary *secondary = arg;

    if (js_bool(message, "current")) {
        secondary->failures = 0;
        enter(secondary, DNS_SECONDARY_CURRENT);
    } else if (js_get(message, "stranger")) {
        consider(secondary->primary, js_str(message, "stranger"));
    } else {
        dns_counters_add(js_get(message, "counts"));
    }
    return true;
}

static void free_secondary(void *arg)
{
    struct secondary *secondary = arg;

    timer_stop(&secondary->retry);
    dns_link_free(secondary->link);
    free(secondary);
}

/* It may still expect a primary, and so would not stop. It answers this by hanging up. */
static void release(struct secondary *secondary)
{
    secondary->is_released = true;
    if (secondary->has_greeted)
        dns_link_send(secondary->link, json_pack("{sb}", "release", true));
}

static void on_closed(void *arg)
{
    struct secondary *secondary = arg;

    if (secondary->is_released) {
        free_secondary(map_remove(&secondary->primary->secondaries, secondary->id));
        return;
    }
    if (secondary->state == DNS_SECONDARY_CURRENT)
        log_info("the connection to the DNS pod at %s has ended", address_ip(&secondary->address));
    dns_link_free(secondary->link);
    secondary->link = NULL;
    secondary->has_greeted = false;
    timer_start(&secondary->retry, clock_backoff(secondary->failures++, FIRST_RETRY, LAST_RETRY));
    enter(secondary, DNS_SECONDARY_LOST);
}

/* The address may have passed to another program. */
static bool on_greeting(void *arg, const json_t *message)
{
    struct secondary *secondary = arg;

    if (!js_is(message, "id", secondary->id))
        return false;
    secondary->has_greeted = true;
    dns_link_trust(secondary->link, (struct dns_link_owner){on_message, on_closed, secondary});
    send_everything(secondary->primary, secondary->link);
    if (secondary->is_released)
        release(secondary);
    return true;
}

/* The owner decides whether to dial again: by now another primary may have taken over. */
static void on_retry(void *arg)
{
    const struct dns_primary *self = ((struct secondary *)arg)->primary;

    self->is.on_state(self->is.arg);
}

void dns_primary_supply(struct dns_primary *self, const json_t *secondaries)
{
    MAP_EACH (entry, &self->secondaries) {
        struct secondary *secondary = entry->value;
        bool is_wanted = json_object_get(secondaries, entry->key) != NULL;

        if (is_wanted ? secondary->is_released : !secondary->link)
            free_secondary(map_remove(&self->secondaries, entry->key));
        else if (!is_wanted && !secondary->is_released)
            release(secondary);
    }
    JS_EACH_KEY (id, ip, secondaries) {
        struct map_entry *entry = map_entry(&self->secondaries, id);
        struct secondary *secondary = entry->value;

        if (!secondary) {
            secondary = entry->value = NEW_WITH(struct secondary, self, entry->key);
            secondary->retry = (struct timer){on_retry, secondary};
        }
        if (!secondary->link && !timer_pending(&secondary->retry) &&
            address_from_ip(&secondary->address, js_str(ip, ""), self->is.port))
            secondary->link = dns_link_dial(
                &secondary->address, (struct dns_link_owner){on_greeting, on_closed, secondary});
    }
}

void dns_primary_set_settings(struct dns_primary *self, const json_t *settings)
{
    self->is.settings = settings;
    send_to_all(self, settings_message(self));
}

void dns_primary_announce_successor(struct dns_primary *self)
{
    if (self->has_successor)
        return;
    self->has_successor = true;
    send_to_all(self, outlook_message(self));
}

enum dns_secondary_state dns_primary_state_of(const struct dns_primary *self, const char *id)
{
    const struct secondary *secondary = map_get(&self->secondaries, id);

    return secondary && !secondary->is_released ? secondary->state : DNS_SECONDARY_UNKNOWN;
}

struct dns_primary *dns_primary_new(const struct dns_primary_options *options)
{
    struct dns_primary *self = NEW(struct dns_primary);

    *self = (struct dns_primary){*options, .flush = {flush, self}, .review = {review, self},
                                 .verdict = {judge_doubts, self}};
    options->table->on_change = on_table;
    options->table->arg = self;
    cache_subscribe(dns_clients_pods(options->clients),
                    (struct cache_listener){on_pod, NULL, self});
    return self;
}

void dns_primary_free(struct dns_primary *self)
{
    if (!self)
        return;
    cache_unsubscribe(dns_clients_pods(self->is.clients), self);
    self->is.table->on_change = NULL;
    map_clear(&self->secondaries, free_secondary);
    map_clear(&self->changed, NULL);
    map_clear(&self->allowed, NULL);
    map_clear(&self->doubts, free);
    timer_stop(&self->flush);
    timer_stop(&self->review);
    timer_stop(&self->verdict);
    free(self);
}
