#include "tenant/hibernation.h"

#include "base/int.h"
#include "base/log.h"
#include "config/config.h"
#include "model/hibernation.h"
#include "net/loop.h"
#include "tenant/control/restart.h"
#include "tenant/control/sleep.h"
#include "tenant/control/workers_state.h"
#include "tenant/publisher.h"

#define STATE_FILE "hibernation.json"
#define RETRY (SECOND / 10)
/* Timers do not follow a clock that jumps. */
#define LONGEST_WAIT HOUR

struct hibernation {
    struct hibernation_state state;
    struct sleep_observer observer;
    struct timer timer;
};

static const struct cron *read_schedule(const struct tenant *tenant, const char *key)
{
    const char *text = js_str(tenant->config, key), *zone = cron_zone_name(text);
    struct cron *cron = scratch_alloc(sizeof *cron);
    struct err ignored;

    if (!*text || !cron_parse(cron, text, &ignored))
        return NULL;
    cron->zone = zone ? zone_load(zone, &ignored) : NULL;
    return cron;
}

static int64_t advance(const struct tenant *tenant)
{
    const struct hibernation_rules rules = {
        config_duration(tenant->config, "hibernation.after"),
        read_schedule(tenant, "hibernation.schedule"),
        read_schedule(tenant, "hibernation.wakeSchedule"),
    };
    int64_t next = hibernation_advance(&rules, &tenant->hibernation->state, clock_now());

    free(rules.start ? (void *)rules.start->zone : NULL);
    free(rules.end ? (void *)rules.end->zone : NULL);
    return next;
}

static void tell_workers(struct tenant *tenant, const void *arg UNUSED)
{
    struct workers *workers = tenant->workers;

    workers->is_hibernating = tenant->hibernation->state.is_on;
    workers->hibernated_until = clock_now();
    publisher_set_hibernating(tenant, workers->is_hibernating);
}

/* Without the record, a restart would take the stopped pods for lost ones. */
static void switch_over(struct tenant *tenant)
{
    struct hibernation_state *state = &tenant->hibernation->state;
    const json_t *record =
        json_pack("{sb sI}", "hibernating", state->is_on, "at", (json_int_t)clock_now());
    struct err err;

    if (!datadir_write(&tenant->dir, STATE_FILE, js_dump(record), &err)) {
        log_warn("hibernation: %s", err.text);
        if (state->is_on) {
            hibernation_note_request(state, clock_now());
            return;
        }
    }
    log_info("%s", state->is_on ? "hibernating: the workloads stop" : "the workloads come back");
    restart_workers(tenant, tell_workers, NULL);
    sleep_wake(tenant, "timer");
}

static void review(void *arg)
{
    struct tenant *tenant = arg;
    struct hibernation *self = tenant->hibernation;
    int64_t next = advance(tenant);

    if (self->state.is_on != tenant->workers->is_hibernating) {
        if (restart_is_possible(tenant))
            switch_over(tenant);
        timer_start(&self->timer, RETRY);
    } else if (next != INT64_MAX) {
        timer_start(&self->timer, int_min(next - clock_now(), LONGEST_WAIT));
    }
}

static void on_person(struct tenant *tenant)
{
    struct hibernation *self = tenant->hibernation;

    if (self->state.is_on)
        timer_start(&self->timer, 0);
    hibernation_note_request(&self->state, clock_now());
}

bool hibernation_prepare(struct tenant *tenant, struct err *err)
{
    const json_t *record = datadir_read_json(datadir_path(&tenant->dir, STATE_FILE));
    const struct tenant_options *options = &tenant->options;
    bool is_wanted = config_duration(tenant->config, "hibernation.after") ||
                     *js_str(tenant->config, "hibernation.schedule");

    tenant->workers->is_hibernating = js_bool(record, "hibernating");
    tenant->workers->hibernated_until = js_int(record, "at");
    if (!options->replicated && options->mode == MODE_HOSTED &&
        options->controllers == CONTROLLERS_BUILTIN)
        return true;
    if (tenant->workers->is_hibernating)
        tenant->workers->hibernated_until = clock_now();
    tenant->workers->is_hibernating = false;
    return !is_wanted ||
           err_set(err, ERR_INVALID,
                   "a tenant with replicas, private nodes or upstream's controllers cannot "
                   "hibernate; remove hibernation from its configuration");
}

bool hibernation_start(struct tenant *tenant, struct err *err UNUSED)
{
    struct hibernation *self = tenant->hibernation = tenant_alloc(tenant, sizeof *self);

    *self = (struct hibernation){
        {tenant->workers->is_hibernating, .used_at = clock_now(), .reviewed_at = clock_now()},
        {.on_person = on_person},
        {review, tenant}};
    sleep_observe(tenant, &self->observer);
    timer_start(&self->timer, 0);
    return true;
}

void hibernation_stop(struct tenant *tenant)
{
    sleep_unobserve(tenant, &tenant->hibernation->observer);
    timer_stop(&tenant->hibernation->timer);
    tenant->hibernation = NULL;
}

void hibernation_reconfigure(struct tenant *tenant)
{
    if (!tenant->hibernation)
        return;
    /* A new schedule has missed nothing. */
    tenant->hibernation->state.reviewed_at = clock_now();
    /* Nor does the time count that a tenant has waited in a pool. */
    tenant->hibernation->state.used_at = clock_now();
    timer_start(&tenant->hibernation->timer, 0);
}
