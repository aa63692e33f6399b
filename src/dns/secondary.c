#include "dns/secondary.h"

#include "base/digest.h"
#include "base/heap.h"
#include "base/log.h"
#include "dns/counters.h"
#include "dns/link.h"
#include "dns/server.h"
#include "net/listener.h"
#include "net/loop.h"

#include <unistd.h>

#define REPORT_DELAY SECOND
/* For the host's nodes to hear that queries go elsewhere. */
#define DRAIN_SILENCE (3 * SECOND)

enum {
    STRANGER_SLOTS = 64,
    MAX_ADOPTED = 256,
};

/* What a primary has sent. */
struct content {
    struct dns_table table;
    struct map clients;
};

struct dns_secondary {
    struct dns_secondary_options is;
    struct listener *listener;
    struct dns_link *link, *candidate;
    /* A new primary fills `next`, while `content` still answers. */
    struct content content, next;
    bool is_current, expects_clients, expects_primary;
    unsigned adopted;

    struct arena arena; /* of the next two */
    const json_t *given;
    struct dns_settings settings;
    struct dns_clients *clients;
    struct dns_server *server;

    struct {
        uint64_t address;
        int64_t until;
    } strangers[STRANGER_SLOTS];
    int64_t needed_at;
    struct timer report, drain;
    void (*drained)(void);
};

static void clear(struct content *content)
{
    dns_table_clear(&content->table);
    map_clear(&content->clients, NULL);
}

static bool has_client(void *arg, const char *ip)
{
    struct dns_secondary *self = arg;

    if (map_get(&self->content.clients, ip))
        return true;

    uint64_t address = digest_number(ip, NULL);
    size_t slot = address % STRANGER_SLOTS;
    if (self->link && (self->strangers[slot].address != address ||
                       clock_monotonic() > self->strangers[slot].until)) {
        self->strangers[slot].address = address;
        self->strangers[slot].until = clock_monotonic() + DNS_CLIENT_WAIT;
        dns_link_send(self->link, json_pack("{ss}", "stranger", ip));
    }
    return false;
}

/* Nobody can name the address of a pod that was still starting when the primary went. */
static bool adopt_client(void *arg, const char *ip)
{
    struct dns_secondary *self = arg;

    if (self->link || !self->expects_clients || self->adopted == MAX_ADOPTED)
        return false;
    self->adopted++;
    map_put(&self->content.clients, ip, self);
    return true;
}

static void serve_with(struct dns_secondary *self, const json_t *given)
{
    dns_server_free(self->server);
    arena_free(&self->arena);

    SCRATCH_IN(&self->arena);
    self->given = js_copy(given);
    self->settings = dns_settings_import(self->given, self->is.resolv_conf);
    self->server = dns_server_new(&self->content.table, &self->settings, self->clients,
                                  self->is.udp_fd, self->is.tcp_fd);
}

/* The settings end what a primary sends at first. */
static bool take_settings(struct dns_secondary *self, const json_t *given)
{
    if (js_int(given, "config.dns.queriesPerSecond") < 1)
        return false;
    if (!self->is_current) {
        clear(&self->content);
        self->content = self->next;
        self->next = (struct content){0};
        self->is_current = true;
        self->adopted = 0;
        log_info("the tenant's pod has sent its names");
        dns_link_send(self->link, json_pack("{sb}", "current", true));
        heap_release();
    }
    if (!json_equal(self->given, given))
        serve_with(self, given);
    dns_clients_notify(self->clients);
    timer_start(&self->report, 0);
    return true;
}

static bool on_message(void *arg, const json_t *message)
{
    struct dns_secondary *self = arg;
    struct content *content = self->is_current ? &self->content : &self->next;

    if (js_bool(message, "release")) {
        self->expects_primary = false;
        return false;
    }
    if (js_get(message, "settings"))
        return take_settings(self, js_get(message, "settings"));
    if (js_get(message, "service")) {
        dns_table_import(&content->table, js_str(message, "service"), js_get(message, "is"));
    } else if (js_get(message, "expect")) {
        self->expects_clients = js_bool(message, "expect.clients");
        self->expects_primary = js_bool(message, "expect.primary");
    } else if (js_bool(message, "allowed")) {
        map_put(&content->clients, js_str(message, "client"), self);
        dns_clients_notify(self->clients);
    } else {
        map_remove(&content->clients, js_str(message, "client"));
    }
    return true;
}

static void consider_draining(void *arg)
{
    struct dns_secondary *self = arg;
    int64_t wait = self->needed_at + DRAIN_SILENCE - clock_monotonic();

    if (!self->drained || self->link || self->expects_primary)
        return;
    if (wait > 0)
        timer_start(&self->drain, wait);
    else
        self->drained();
}

static void drop_link(struct dns_secondary *self)
{
    dns_link_free(self->link);
    self->link = NULL;
    self->is_current = false;
    clear(&self->next);
}

static void on_closed(void *arg)
{
    struct dns_secondary *self = arg;

    log_info("the connection from the tenant's pod has ended; its last names stay");
    drop_link(self);
    self->needed_at = clock_monotonic();
    consider_draining(self);
}

/* The latest primary wins: the one before may have vanished without a word. */
static bool on_greeting(void *arg, const json_t *message)
{
    struct dns_secondary *self = arg;

    if (!text_eq(digest_sha256(js_str(message, "token")), self->is.token_digest))
        return false;
    drop_link(self);
    self->link = self->candidate;
    self->candidate = NULL;
    dns_link_trust(self->link, (struct dns_link_owner){on_message, on_closed, self});
    return true;
}

static void drop_candidate(void *arg)
{
    struct dns_secondary *self = arg;

    dns_link_free(self->candidate);
    self->candidate = NULL;
}

static void on_accept(void *arg, int fd)
{
    struct dns_secondary *self = arg;

    drop_candidate(self);
    self->candidate =
        dns_link_accept(fd, (struct dns_link_owner){on_greeting, drop_candidate, self});
    dns_link_send(self->candidate, json_pack("{ss}", "id", self->is.id));
}

static void report(void *arg)
{
    const struct dns_secondary *self = arg;

    if (self->link)
        dns_link_send(self->link, json_pack("{so}", "counts", dns_counters_take()));
}

static void on_count(void *arg)
{
    struct dns_secondary *self = arg;

    self->needed_at = clock_monotonic();
    if (!timer_pending(&self->report))
        timer_start(&self->report, REPORT_DELAY);
}

struct dns_secondary *dns_secondary_new(const struct dns_secondary_options *options)
{
    struct dns_secondary *self = NEW(struct dns_secondary);

    *self = (struct dns_secondary){
        *options,
        listener_new(options->primary_fd, on_accept, self),
        .clients = dns_clients_new_told(options->own_ips,
                                        (struct dns_judge){has_client, adopt_client, self}),
        .report = {report, self},
        .drain = {consider_draining, self},
    };
    dns_counters_divert(on_count, self);
    return self;
}

void dns_secondary_drain(struct dns_secondary *self, void (*done)(void))
{
    self->drained = done;
    consider_draining(self);
}

void dns_secondary_free(struct dns_secondary *self)
{
    dns_server_free(self->server);
    dns_counters_divert(NULL, NULL);
    dns_clients_free(self->clients);
    listener_free(self->listener);
    drop_candidate(self);
    drop_link(self);
    clear(&self->content);
    timer_stop(&self->report);
    timer_stop(&self->drain);
    arena_free(&self->arena);
    close(self->is.udp_fd);
    close(self->is.tcp_fd);
    free(self);
}
