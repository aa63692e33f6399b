#include "kube/election.h"

#include "base/digest.h"
#include "base/int.h"
#include "base/log.h"
#include "base/metrics.h"
#include "kube/object.h"
#include "net/loop.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static const struct metric leader_metric = {"sublet_leader",
                                            "1 while this process holds the Lease."};

#define DURATION (15 * SECOND)
#define TENURE (10 * SECOND)
#define PERIOD (2 * SECOND)
#define TIMEOUT (4 * SECOND)

struct election {
    struct election_options options;
    struct arena memory;
    struct kube_call *call;
    struct timer next, lapse;
    unsigned failures;

    char *lease; /* as last seen */
    bool is_current;
    char *holder;
    int64_t free_at; /* when that holder's time is surely over */

    int64_t sent_at, leads_until;
    bool leading;
    void (*on_resigned)(void *arg);
};

typedef void reply_fn(void *arg, const struct kube_reply *reply);

static void ask(struct election *election, const char *method, const json_t *lease,
                reply_fn *on_done)
{
    const struct election_options *options = &election->options;
    const char *name = text_eq(method, "POST") ? NULL : options->name;

    election->sent_at = clock_monotonic();
    election->call = kube_send(
        options->client,
        &(struct kube_request){.method = method,
                               .path = resource_path(&RES_LEASES, options->namespace, name, NULL),
                               .body = lease ? js_dump(lease) : NULL,
                               .timeout = TIMEOUT,
                               .on_done = on_done,
                               .arg = election});
}

static void set_leading(struct election *election, bool leading)
{
    if (election->leading == leading)
        return;
    election->leading = leading;
    election->options.on_change(election->options.arg, leading);
}

static void step_down(void *arg)
{
    struct election *election = arg;

    election->leads_until = 0;
    timer_stop(&election->lapse);
    set_leading(election, false);
}

static json_t *last_seen(const struct election *election)
{
    return js_parse_text(election->lease);
}

static bool names_us(const struct election *election)
{
    return text_eq(election->holder, election->options.identity);
}

/* False unless the reply is a Lease. */
static bool observe(struct election *election, const struct kube_reply *reply)
{
    json_t *lease = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;

    election->call = NULL;
    election->is_current = *obj_uid(lease);
    if (!election->is_current)
        return false;
    js_del(lease, "metadata.managedFields");
    js_drop_nulls(lease);
    if (!json_equal(js_get(lease, "spec"), js_get(last_seen(election), "spec"))) {
        int64_t duration = js_int(lease, "spec.leaseDurationSeconds") * SECOND;

        xreplace(&election->holder, js_str(lease, "spec.holderIdentity"));
        election->free_at = *election->holder ? clock_monotonic() + duration : 0;
    }
    xreplace(&election->lease, js_dump(lease));
    election->failures = 0;
    return true;
}

static void retry_after_failure(struct election *election, const struct kube_reply *reply)
{
    if (reply->status != 409)
        log_write(++election->failures == 2 ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG,
                  "cannot use the Lease %s/%s: %s", election->options.namespace,
                  election->options.name, reply->message);
    timer_start(&election->next, election->leading ? PERIOD / 4 : PERIOD);
}

static void on_claimed(void *arg, const struct kube_reply *reply)
{
    struct election *election = arg;
    int64_t left = election->sent_at + TENURE - clock_monotonic();

    if (!observe(election, reply)) {
        retry_after_failure(election, reply);
        return;
    }
    timer_start(&election->next, PERIOD);
    if (left > 0 && names_us(election)) {
        /* After a gap another may have led, so whatever was planned before it is dropped. */
        if (!election_is_leader(election))
            step_down(election);
        election->leads_until = election->sent_at + TENURE;
        timer_start(&election->lapse, left);
        set_leading(election, true);
    }
}

static json_t *micro_time(void)
{
    int64_t now = clock_now();

    return json_sprintf("%.19s.%03" PRId64 "000Z", clock_format(now), now % SECOND);
}

static void claim(struct election *election, json_t *lease)
{
    if (!js_is(lease, "spec.holderIdentity", election->options.identity)) {
        js_set_str(lease, "spec.holderIdentity", election->options.identity);
        js_set(lease, "spec.acquireTime", micro_time());
        js_set_int(lease, "spec.leaseTransitions",
                   js_int_or(lease, "spec.leaseTransitions", -1) + 1);
    }
    js_set(lease, "spec.renewTime", micro_time());
    js_set_int(lease, "spec.leaseDurationSeconds", DURATION / SECOND);
    ask(election, *obj_uid(lease) ? "PUT" : "POST", lease, on_claimed);
}

static void on_read(void *arg, const struct kube_reply *reply)
{
    struct election *election = arg;
    const struct election_options *options = &election->options;

    if (!observe(election, reply) && reply->status != 404) {
        retry_after_failure(election, reply);
        return;
    }
    /* The holder of a deleted Lease does not know of it, and leads until its time is over. */
    if (names_us(election) || clock_monotonic() >= election->free_at) {
        claim(election, election->is_current
                            ? last_seen(election)
                            : obj_new(&RES_LEASES, options->namespace, options->name));
        return;
    }
    timer_start(&election->next, int_min(PERIOD, election->free_at - clock_monotonic()));
    step_down(election);
}

static void take_turn(void *arg)
{
    struct election *election = arg;

    if (election->is_current && names_us(election))
        claim(election, last_seen(election));
    else
        ask(election, "GET", NULL, on_read);
}

static void on_released(void *arg, const struct kube_reply *reply UNUSED)
{
    struct election *election = arg;

    election->call = NULL;
    election->on_resigned(election->options.arg);
}

static void release(void *arg, const struct kube_reply *reply)
{
    struct election *election = arg;

    if (!observe(election, reply) || !names_us(election)) {
        on_released(election, reply);
        return;
    }

    json_t *lease = last_seen(election);
    js_del(lease, "spec.holderIdentity");
    ask(election, "PUT", lease, on_released);
}

static void halt(struct election *election)
{
    if (election->call)
        kube_cancel(election->call);
    timer_stop(&election->next);
    timer_stop(&election->lapse);
    election->leads_until = 0;
}

void election_resign(struct election *election, void (*done)(void *arg))
{
    halt(election);
    election->on_resigned = done;
    /* A claim that was cancelled may have been made. */
    ask(election, "GET", NULL, release);
}

bool election_is_leader(const void *election)
{
    return clock_monotonic() < ((const struct election *)election)->leads_until;
}

const char *election_holder(const struct election *election)
{
    return election->holder ? election->holder : "";
}

const char *election_identity(void)
{
    char machine[HOST_NAME_MAX + 1] = "";

    gethostname(machine, sizeof machine - 1);
    return scratch_printf("%s_%012" PRIx64, machine, random_below(UINT64_C(1) << 48));
}

struct election *election_new(const struct election_options *options)
{
    struct election *election = NEW(struct election);
    SCRATCH_IN(&election->memory);

    election->options = *options;
    election->options.namespace = scratch_strdup(options->namespace);
    election->options.name = scratch_strdup(options->name);
    election->options.identity = scratch_strdup(options->identity);
    election->next = (struct timer){take_turn, election};
    election->lapse = (struct timer){step_down, election};
    timer_start(&election->next, 0);
    return election;
}

void election_free(struct election *election)
{
    if (!election)
        return;
    halt(election);
    free(election->lease);
    free(election->holder);
    arena_free(&election->memory);
    free(election);
}

void election_show_leader(bool leads)
{
    metrics_set(&leader_metric, leads, NULL);
}
