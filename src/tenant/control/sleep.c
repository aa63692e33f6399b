#include "tenant/control/sleep.h"

#include "base/heap.h"
#include "base/int.h"
#include "base/log.h"
#include "base/metrics.h"
#include "kube/cluster.h"
#include "net/loop.h"
#include "store/store.h"
#include "tenant/control/api_options.h"
#include "tenant/control/apiserver.h"
#include "tenant/control/proxy_setup.h"
#include "tenant/control/workers.h"
#include "tenant/lifecycle.h"
#include "tenant/network/gate.h"
#include "tenant/publisher.h"

static const struct metric asleep_metric = {"sublet_asleep", "1 while the tenant sleeps."};
static const struct metric wakes_metric = {"sublet_wakes_total", "Wakes from sleep."};

/* How long work must have rested. It ends a wake that no client asked for. */
#define QUIET (10 * SECOND)
/* A shorter sleep would cost more than it saves. */
#define SHORTEST_SLEEP (15 * SECOND)
#define LONGEST_WAKE (20 * SECOND)
#define CHECK_INTERVAL SECOND

static const char unsettled[] = "a client cannot do without the API server yet";

/* Times are monotonic, but for `since`. */
struct sleep {
    enum proxy_state state;
    int64_t since;
    int64_t last_client, last_person, awake_at, wake_began, wake_took;
    int64_t alarm_at; /* while asleep; INT64_MAX for none */
    struct timer timer, trim;
    struct sleep_observer *observers;
    struct proxy *proxy; /* or NULL */
    /* The address that was last found to be a pod's, since looking one up reads every pod. */
    char *pod_ip;
    int64_t pod_ip_at;
};

/* The machine may be busier than at the last start. */
static int64_t wake_margin(const struct sleep *sleep)
{
    return 2 * sleep->wake_took + 2 * SECOND;
}

/* NULL if it may sleep now, until `alarm_at`. Otherwise `wait` is how soon that may change. */
static const char *awake_because(const struct tenant *tenant, int64_t *wait, int64_t *alarm_at)
{
    const struct sleep *sleep = tenant->sleep;
    int64_t now = clock_monotonic(), after = tenant->options.sleep_after;
    const char *never = api_options_never_sleeps_because(tenant);

    *wait = INT64_MAX;
    if (never)
        return never;
    /* The proxy does not say when a request ends, but the idle time counts from then. */
    *wait = int_max(after, CHECK_INTERVAL);
    if (sleep->proxy ? proxy_is_busy(sleep->proxy) : gate_has_clients(tenant->gate))
        return "a client is attached";
    *wait =
        int_max(sleep->last_client, sleep->proxy ? proxy_last_need(sleep->proxy) : 0) + after - now;
    if (*wait > 0)
        return "it had a client within --sleep-after";

    struct executor_activity work = executor_activity(tenant->workers->syncer.executor);
    *wait = CHECK_INTERVAL;
    if (work.busy || !apiserver_is_serving(tenant) ||
        now < int_max(work.last_write, sleep->awake_at) + int_min(after, QUIET))
        return "it has work to do";
    *alarm_at =
        work.next_deadline == INT64_MAX ? INT64_MAX : work.next_deadline - wake_margin(sleep);
    if (*alarm_at < now + SHORTEST_SLEEP)
        return "a timer is due soon";
    return sleep->proxy && !proxy_is_settled(sleep->proxy) ? unsettled : NULL;
}

static void enter(struct tenant *tenant, enum proxy_state state)
{
    struct sleep *sleep = tenant->sleep;

    publisher_set_asleep(tenant, state == PROXY_ASLEEP);
    metrics_add(&asleep_metric, (state == PROXY_ASLEEP) - (sleep->state == PROXY_ASLEEP), NULL);
    sleep->state = state;
    sleep->since = clock_now();
    timer_stop(&sleep->timer);
    if (sleep->proxy)
        proxy_set_state(sleep->proxy, state);
}

static void tell_asleep(struct tenant *tenant, bool is_asleep)
{
    for (struct sleep_observer *each = tenant->sleep->observers; each; each = each->next)
        if (each->on_asleep)
            each->on_asleep(tenant, is_asleep);
}

static void on_user(struct tenant *tenant, const char *ip)
{
    struct sleep *sleep = tenant->sleep;
    int64_t now = clock_monotonic();

    if ((sleep->last_person && now < sleep->last_person + CHECK_INTERVAL) ||
        (text_eq(ip, sleep->pod_ip) && now < sleep->pod_ip_at + MINUTE))
        return;
    if (workers_pod_at(tenant, ip)) {
        xreplace(&sleep->pod_ip, ip);
        sleep->pod_ip_at = now;
        return;
    }
    sleep->last_person = now;
    for (struct sleep_observer *each = sleep->observers; each; each = each->next)
        if (each->on_person)
            each->on_person(tenant);
}

static void consider_sleep(void *arg);

static void on_awake(struct tenant *tenant)
{
    struct sleep *sleep = tenant->sleep;

    enter(tenant, PROXY_AWAKE);
    sleep->awake_at = clock_monotonic();
    /* A wake that cut a falling asleep short says little about the next. */
    sleep->wake_took = int_max(sleep->awake_at - sleep->wake_began, sleep->wake_took * 3 / 4);
    sleep->wake_took = int_min(sleep->wake_took, LONGEST_WAKE);
    consider_sleep(tenant);
}

void sleep_wake(struct tenant *tenant, const char *cause)
{
    struct sleep *sleep = tenant->sleep;

    if (sleep->state != PROXY_ASLEEP)
        return;
    log_info("waking for a %s", cause);
    metrics_add(&wakes_metric, 1, "cause", cause, NULL);
    enter(tenant, PROXY_WAKING);
    sleep->wake_began = clock_monotonic();
    lifecycle_resume(tenant, on_awake);
    tell_asleep(tenant, false);
}

static void on_alarm(void *tenant)
{
    sleep_wake(tenant, "timer");
}

static void on_host_change(struct tenant *tenant)
{
    sleep_wake(tenant, "host change");
}

static void on_usage_change(void *tenant)
{
    sleep_wake(tenant, "change of usage");
}

static void trim(void *arg UNUSED)
{
    heap_release();
}

static void on_asleep(struct tenant *tenant)
{
    tell_asleep(tenant, true);
    store_release(tenant->store);
    cluster_compact(tenant->workers->host);
    kube_client_rest(tenant->host);
    workers_watch_usage(tenant, on_usage_change);
    heap_release();
    /* Again once the watches are connected. */
    timer_start(&tenant->sleep->trim, SECOND);
}

static void fall_asleep(struct tenant *tenant, int64_t alarm_at)
{
    struct sleep *sleep = tenant->sleep;

    log_info("falling asleep");
    enter(tenant, PROXY_ASLEEP);
    sleep->alarm_at = alarm_at;
    sleep->timer.fire = on_alarm;
    if (alarm_at != INT64_MAX)
        timer_start(&sleep->timer, alarm_at - clock_monotonic());
    workers_watch_host(tenant, on_host_change);
    lifecycle_suspend(tenant, on_asleep);
}

static void consider_sleep(void *arg)
{
    struct tenant *tenant = arg;
    struct timer *timer = &tenant->sleep->timer;
    int64_t wait, alarm_at;

    timer->fire = consider_sleep;

    const char *reason = awake_because(tenant, &wait, &alarm_at);
    if (reason == unsettled)
        proxy_settle(tenant->sleep->proxy);
    if (!reason)
        fall_asleep(tenant, alarm_at);
    else if (wait != INT64_MAX)
        timer_start(timer, wait);
}

static void on_clients(void *arg)
{
    struct tenant *tenant = arg;
    SCRATCH;

    tenant->sleep->last_client = clock_monotonic();
    if (tenant->sleep->state == PROXY_AWAKE)
        consider_sleep(tenant);
    else
        sleep_wake(tenant, "client");
    JS_EACH (client, gate_clients(tenant->gate))
        on_user(tenant, js_str(client, "ip"));
}

static void on_request(struct tenant *tenant)
{
    sleep_wake(tenant, "client");
}

bool sleep_start(struct tenant *tenant, struct err *err UNUSED)
{
    struct sleep *sleep = tenant->sleep = tenant_alloc(tenant, sizeof *sleep);

    *sleep = (struct sleep){.last_client = clock_monotonic(),
                            .wake_began = tenant->began_at,
                            .timer = {.arg = tenant},
                            .trim = {trim}};
    sleep->proxy = proxy_setup_proxy(tenant);
    if (sleep->proxy)
        proxy_setup_listen(tenant, (struct proxy_listener){on_request, on_user});
    else
        gate_watch_clients(tenant->gate, on_clients, tenant);
    on_awake(tenant);
    return true;
}

void sleep_stop(struct tenant *tenant)
{
    gate_watch_clients(tenant->gate, NULL, NULL);
    proxy_setup_listen(tenant, (struct proxy_listener){0});
    workers_watch_host(tenant, NULL);
    free(tenant->sleep->pod_ip);
    timer_stop(&tenant->sleep->timer);
    timer_stop(&tenant->sleep->trim);
    tenant->sleep = NULL;
}

void sleep_observe(struct tenant *tenant, struct sleep_observer *observer)
{
    observer->next = tenant->sleep->observers;
    tenant->sleep->observers = observer;
}

void sleep_unobserve(struct tenant *tenant, const struct sleep_observer *observer)
{
    for (struct sleep_observer **at = &tenant->sleep->observers; *at; at = &(*at)->next)
        if (*at == observer) {
            *at = observer->next;
            return;
        }
}

void sleep_reconsider(struct tenant *tenant)
{
    if (!tenant->sleep || sleep_is_dormant(tenant))
        return;
    /* A tenant that has waited in a pool is about to be used. */
    tenant->sleep->last_client = clock_monotonic();
    timer_start(&tenant->sleep->timer, 0);
}

bool sleep_is_dormant(const struct tenant *tenant)
{
    return tenant->sleep && tenant->sleep->state != PROXY_AWAKE;
}

static json_t *with_pods(const struct tenant *tenant, json_t *clients)
{
    JS_EACH (client, clients) {
        js_set_str(client, "pod", workers_pod_at(tenant, js_str(client, "ip")));
        js_del(client, "ip");
    }
    return clients;
}

json_t *sleep_status(const struct tenant *tenant)
{
    static const char *const states[] = {"awake", "asleep", "waking"};
    const struct sleep *sleep = tenant->sleep;
    int64_t wait, alarm_at;

    if (!sleep)
        return json_pack("{ss s[]}", "state", tenant->stopping ? "stopping" : "starting",
                         "clients");

    json_t *status =
        json_pack("{ss ss so}", "state", states[sleep->state], "since", clock_format(sleep->since),
                  "clients", with_pods(tenant, gate_clients(tenant->gate)));
    if (sleep->state == PROXY_AWAKE)
        js_set_str(status, "reason", awake_because(tenant, &wait, &alarm_at));
    if (sleep->state != PROXY_ASLEEP && sleep->proxy)
        js_set(status, "keptAwakeBy",
               with_pods(tenant, proxy_needs(sleep->proxy,
                                             clock_monotonic() - tenant->options.sleep_after)));
    if (sleep->state == PROXY_ASLEEP && sleep->alarm_at != INT64_MAX)
        js_set_str(status, "wakeAt",
                   clock_format(clock_now() + sleep->alarm_at - clock_monotonic()));
    return status;
}
