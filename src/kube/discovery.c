#include "kube/discovery.h"

#include "base/buf.h"
#include "base/log.h"
#include "kube/client.h"
#include "net/loop.h"

#include <string.h>

struct listener {
    struct listener *next;
    void (*on_change)(void *arg);
    void *arg;
};

struct discovery {
    const char *cluster_name;
    struct kube_client *client;
    char *version;
    char *offered; /* space-separated; NULL until read from this version */
    bool version_failed;
    unsigned failures;
    struct kube_call *call;
    struct timer check;
    int64_t check_at;
    struct listener *listeners;
};

static void announce(const struct discovery *discovery)
{
    for (const struct listener *at = discovery->listeners; at; at = at->next)
        at->on_change(at->arg);
}

static void report_failure(const struct discovery *discovery, const char *what,
                           const struct kube_reply *reply)
{
    log_write(discovery->failures == 2 ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG,
              "cannot read the %s's %s, and will try again: %s", discovery->cluster_name, what,
              kube_ok(reply) ? "the reply is malformed" : reply->message);
}

static void end_round(struct discovery *discovery)
{
    if (discovery->offered && !discovery->version_failed) {
        discovery->failures = 0;
        return;
    }
    discovery_check_version(discovery, clock_backoff(discovery->failures++, SECOND / 2,
                                                     discovery->offered ? MINUTE : 10 * SECOND));
}

static void on_resources(void *arg, const struct kube_reply *reply)
{
    struct discovery *discovery = arg;
    struct span resources = scan_get(reply->body, "resources"), item = {0};
    AUTO_BUF struct buf names = {0};

    discovery->call = NULL;
    while (kube_ok(reply) && scan_next_item(resources, &item))
        buf_printf(&names, "%s ", scan_str(item, "name"));
    if (names.len) {
        xreplace(&discovery->offered, names.data);
        announce(discovery);
    } else {
        report_failure(discovery, "resources", reply);
    }
    end_round(discovery);
}

static void on_version(void *arg, const struct kube_reply *reply)
{
    struct discovery *discovery = arg;
    const char *version = kube_ok(reply) ? text_cut(scan_str(reply->body, "gitVersion"), 100) : "";

    discovery->call = NULL;
    discovery->version_failed = !*version;
    if (!*version) {
        report_failure(discovery, "version", reply);
    } else if (!text_eq(version, discovery->version)) {
        log_write(discovery->version ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG,
                  "the %s now runs Kubernetes %s", discovery->cluster_name, version);
        xreplace(&discovery->version, version);
        xreplace(&discovery->offered, NULL);
        announce(discovery);
    }
    if (discovery->offered)
        end_round(discovery);
    else
        discovery->call = kube_send(
            discovery->client,
            &(struct kube_request){.path = "/api/v1", .on_done = on_resources, .arg = discovery});
}

static void check(void *arg)
{
    struct discovery *discovery = arg;

    if (discovery->call)
        discovery_check_version(discovery, SECOND);
    else
        discovery->call = kube_send(
            discovery->client,
            &(struct kube_request){.path = "/version", .on_done = on_version, .arg = discovery});
}

void discovery_check_version(struct discovery *discovery, int64_t delay)
{
    int64_t due = clock_monotonic() + delay;

    if (!timer_pending(&discovery->check) || due < discovery->check_at) {
        discovery->check_at = due;
        timer_start(&discovery->check, delay);
    }
}

const char *discovery_version(const struct discovery *discovery)
{
    return discovery->version ? discovery->version : "";
}

int discovery_minor(const struct discovery *discovery)
{
    const char *version = discovery_version(discovery);
    long minor = text_starts(version, "v1.") ? strtol(version + strlen("v1."), NULL, 10) : 0;

    return minor > 0 && minor < 10000 ? (int)minor : 0;
}

enum offer discovery_offers(const struct discovery *discovery, const char *name)
{
    if (!discovery->offered)
        return OFFER_UNKNOWN;
    return text_among(name, discovery->offered) ? OFFER_YES : OFFER_NO;
}

void discovery_subscribe(struct discovery *discovery, void (*on_change)(void *arg), void *arg)
{
    discovery->listeners = NEW_WITH(struct listener, discovery->listeners, on_change, arg);
}

void discovery_unsubscribe(struct discovery *discovery, const void *arg)
{
    for (struct listener **link = &discovery->listeners, *listener; (listener = *link);) {
        if (listener->arg == arg) {
            *link = listener->next;
            free(listener);
        } else {
            link = &listener->next;
        }
    }
}

struct discovery *discovery_new(const char *cluster_name, struct kube_client *client)
{
    struct discovery *discovery = NEW(struct discovery);

    *discovery = (struct discovery){cluster_name, client, .check = {check, discovery}};
    discovery_check_version(discovery, 0);
    return discovery;
}

void discovery_free(struct discovery *discovery)
{
    while (discovery->listeners)
        discovery_unsubscribe(discovery, discovery->listeners->arg);
    if (discovery->call)
        kube_cancel(discovery->call);
    timer_stop(&discovery->check);
    free(discovery->version);
    free(discovery->offered);
    free(discovery);
}
