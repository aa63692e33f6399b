/* CronJobs. A Job's name, which holds its scheduled minute, keeps any run from starting twice. */
#include "base/calendar/cron.h"
#include "controllers/lib/controller_ref.h"
#include "controllers/registry.h"
#include "controllers/workloads/job/tracking.h"

#include <inttypes.h>

#define SCHEDULED_AT "batch.kubernetes.io/cronjob-scheduled-timestamp"

enum {
    MANY_MISSED = 100,
    DELETES_PER_PLAN = 50
};

struct cronjobs {
    struct controller_ref_manager refs;
    struct map zones; /* by name: those that some CronJob has named */
};

struct pass {
    struct plan *plan;
    const struct cronjobs *self;
    const json_t *cronjob;
    json_t *children; /* the Jobs, without their specs */
    json_t *desired;
};

static const char *zone_name(const json_t *cronjob)
{
    const char *inline_name = cron_zone_name(js_str(cronjob, "spec.schedule"));

    return inline_name ? inline_name : js_str(cronjob, "spec.timeZone");
}

static const char *job_name(const json_t *cronjob, int64_t scheduled)
{
    return scratch_printf("%s-%" PRId64, obj_name(cronjob), scheduled / MINUTE);
}

static json_t *read_children(const struct controller_ref_manager *refs, const json_t *cronjob)
{
    json_t *children = json_array();

    JS_EACH (key, controller_ref_keys(refs, obj_namespace(cronjob), obj_uid(cronjob)))
        json_array_append(children,
                          cache_get_fields(refs->children, js_str(key, ""), "metadata status"));
    return children;
}

static void raise_time(json_t *object, const char *path, int64_t time)
{
    if (time > js_time(object, path))
        js_set_str(object, path, clock_format(time));
}

/* When a Job that the status does not know of yet was scheduled; 0 for any other. */
static int64_t unrecorded_time(const struct pass *pass, const json_t *job)
{
    const char *stamp = obj_annotation(job, SCHEDULED_AT);
    int64_t scheduled = stamp ? clock_parse(stamp) : 0;
    bool is_new = scheduled > js_time(pass->cronjob, "status.lastScheduleTime") &&
                  scheduled <= pass->plan->now &&
                  text_eq(obj_name(job), job_name(pass->cronjob, scheduled));

    return is_new ? scheduled : 0;
}

static bool is_listed(const json_t *cronjob, const char *uid)
{
    return js_find(js_get(cronjob, "status.active"), "uid", uid) != NULL;
}

/* An entry keeps the resourceVersion that it was made with, so a Job's progress causes no write. */
static void list_as_active(struct pass *pass, const json_t *job)
{
    json_t *entry = js_copy(js_find(js_get(pass->cronjob, "status.active"), "uid", obj_uid(job)));

    if (!entry) {
        entry = obj_reference(job);
        js_set(entry, "resourceVersion", js_get(job, "metadata.resourceVersion"));
    }
    js_append(pass->desired, "status.active", entry);
}

static void record_job(struct pass *pass, const json_t *job)
{
    int64_t scheduled = unrecorded_time(pass, job);
    const char *outcome = job_outcome(job);

    raise_time(pass->desired, "status.lastScheduleTime", scheduled);
    if (text_eq(outcome, "Complete"))
        raise_time(pass->desired, "status.lastSuccessfulTime",
                   js_time(job, "status.completionTime"));
    if (outcome)
        return;
    if (scheduled || is_listed(pass->cronjob, obj_uid(job)))
        list_as_active(pass, job);
    else
        plan_warn(pass->plan, pass->cronjob, "UnexpectedJob",
                  "Saw a job that the controller did not create or forgot: %s", obj_name(job));
}

/* A listed Job that has lost its owner stays listed while it runs. */
static void check_stray(struct pass *pass, const json_t *reference)
{
    const char *key = key_join(obj_namespace(pass->cronjob), js_str(reference, "name"));
    const json_t *job = cache_get_fields(pass->self->refs.children, key, "metadata status");

    if (!job || !js_is(reference, "uid", obj_uid(job)))
        plan_confirm_gone(pass->plan, pass->self->refs.children, key, js_str(reference, "uid"));
    else if (!job_outcome(job))
        list_as_active(pass, job);
}

static void report_departures(const struct pass *pass)
{
    JS_EACH (reference, js_get(pass->cronjob, "status.active")) {
        const char *uid = js_str(reference, "uid"), *name = js_str(reference, "name");
        const char *outcome = job_outcome(js_find(pass->children, "metadata.uid", uid));

        if (outcome)
            plan_event(pass->plan, pass->cronjob, "Normal", "SawCompletedJob",
                       "Saw completed job: %s, condition: %s", name, outcome);
        else if (!is_listed(pass->desired, uid))
            plan_event(pass->plan, pass->cronjob, "Normal", "MissingJob",
                       "Active job went missing: %s", name);
    }
}

static json_t *active_uids(const json_t *cronjob)
{
    json_t *uids = js_select(cronjob, "status.active[].uid");

    js_sort_by(uids, "");
    return uids;
}

/* True if the status has to be written first. */
static bool plan_record(struct pass *pass)
{
    js_del(pass->desired, "status.active");
    JS_EACH (job, pass->children)
        record_job(pass, job);
    JS_EACH (reference, js_get(pass->cronjob, "status.active"))
        if (*js_str(reference, "name") &&
            !js_find(pass->children, "metadata.uid", js_str(reference, "uid")))
            check_stray(pass, reference);
    js_sort_by(js_get(pass->desired, "status.active"), "name");
    /* A list that upstream's controller wrote is as good as ours. */
    if (json_equal(active_uids(pass->cronjob), active_uids(pass->desired)))
        js_copy_fields(pass->desired, pass->cronjob, "status.active");
    if (!plan_status(pass->plan, pass->self->refs.owners, pass->cronjob, pass->desired))
        return false;
    report_departures(pass);
    return true;
}

static void report_deleted(struct plan *plan, void *cronjob, json_t *reply)
{
    /* The reply is the Job only if something holds it back. */
    const char *name =
        js_is(reply, "kind", "Status") ? js_str(reply, "details.name") : obj_name(reply);

    if (reply)
        plan_event(plan, cronjob, "Normal", "SuccessfulDelete", "Deleted job %s", name);
}

static void delete_job(const struct pass *pass, const json_t *job, bool optional)
{
    if (job && !obj_deleting(job))
        plan_delete(pass->plan, pass->self->refs.children, job, .subject = pass->cronjob,
                    .optional = optional,
                    .delete_options = json_pack("{ss}", "propagationPolicy", "Background"),
                    .then = report_deleted, .arg = (void *)pass->cronjob);
}

/* One that never started is the newest. */
static int by_start(const json_t *a, const json_t *b, void *arg UNUSED)
{
    uint64_t first = js_time(a, "status.startTime") - 1,
             second = js_time(b, "status.startTime") - 1;

    return (first > second) - (first < second);
}

static void trim_history(const struct pass *pass, const char *outcome, const char *limit_path)
{
    json_t *finished = json_array();

    JS_EACH (job, pass->children)
        if (text_eq(job_outcome(job), outcome) && !obj_deleting(job))
            json_array_append(finished, job);
    js_sort(finished, by_start, NULL);

    int64_t surplus =
        (int64_t)json_array_size(finished) - js_int_or(pass->cronjob, limit_path, INT32_MAX);
    for (int64_t i = 0; i < surplus && i < DELETES_PER_PLAN; i++)
        delete_job(pass, json_array_get(finished, i), true);
}

static bool read_schedule(const struct pass *pass, struct cron *cron)
{
    const char *schedule = js_str(pass->cronjob, "spec.schedule"), *name = zone_name(pass->cronjob);
    const struct zone *zone = map_get(&pass->self->zones, name);
    struct err err;

    if (!zone && *name && !text_eq(name, "Local")) {
        plan_warn(pass->plan, pass->cronjob, "UnknownTimeZone",
                  "invalid timeZone: \"%s\": unknown time zone %s", name, name);
        return false;
    }
    if (cron_zone_name(schedule))
        plan_warn(pass->plan, pass->cronjob, "UnsupportedSchedule",
                  "CRON_TZ or TZ used in schedule \"%s\" is not officially supported; use "
                  "spec.timeZone",
                  schedule);
    if (!cron_parse(cron, schedule, &err)) {
        plan_warn(pass->plan, pass->cronjob, "UnparseableSchedule",
                  "unparseable schedule: \"%s\" : %s", schedule, err.text);
        return false;
    }
    cron->zone = zone;
    return true;
}

/* No run at or before this time is owed. */
static int64_t settled_until(const struct pass *pass)
{
    int64_t last = js_time(pass->cronjob, "status.lastScheduleTime");
    int64_t deadline = js_int_or(pass->cronjob, "spec.startingDeadlineSeconds", INT64_MAX);

    if (!last)
        last = obj_created(pass->cronjob);
    return deadline < (pass->plan->now - last) / SECOND ? pass->plan->now - deadline * SECOND
                                                        : last;
}

static void warn_of_many_missed(const struct pass *pass, const struct cron *cron, int64_t time)
{
    for (int missed = 0; missed <= MANY_MISSED; missed++) {
        time = cron_next(cron, time);
        if (!time || time > pass->plan->now)
            return;
    }
    plan_warn(pass->plan, pass->cronjob, "TooManyMissedTimes",
              "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check "
              "clock skew");
}

static void create_job(const struct pass *pass, const struct cron *cron, int64_t scheduled)
{
    const json_t *cronjob = pass->cronjob;
    json_t *job = obj_new(&RES_JOBS, obj_namespace(cronjob), job_name(cronjob, scheduled));

    js_copy_fields(job, js_get(cronjob, "spec.jobTemplate"),
                   "metadata.labels metadata.annotations spec");
    obj_set_annotation(job, SCHEDULED_AT, zone_format(cron->zone, scheduled));
    obj_set_controller(job, cronjob);
    /* Only the status remembers a run whose Job is gone. */
    plan_confirm_current(pass->plan, pass->self->refs.owners, cronjob);
    plan_create(pass->plan, pass->self->refs.children, job, .subject = cronjob);
    plan_event(pass->plan, cronjob, "Normal", "SuccessfulCreate", "Created job %s", obj_name(job));
}

static void plan_start(const struct pass *pass, const struct cron *cron)
{
    const json_t *cronjob = pass->cronjob, *active = js_get(cronjob, "status.active");
    const char *namespace = obj_namespace(cronjob);
    int64_t settled = settled_until(pass), due = cron_latest(cron, settled, pass->plan->now);
    int64_t next = cron_next(cron, due ? due : settled);

    if (due && json_array_size(active) && js_is(cronjob, "spec.concurrencyPolicy", "Forbid")) {
        /* No timer: the end of that Job brings the next plan. */
        plan_inform(pass->plan, cronjob, "JobAlreadyActive",
                    "Not starting job because prior execution is running and concurrency policy is "
                    "Forbid");
        return;
    }
    if (next)
        plan_again_at(pass->plan, next);
    else if (!due)
        plan_warn(pass->plan, cronjob, "InvalidSchedule", "invalid schedule: %s : it never occurs",
                  js_str(cronjob, "spec.schedule"));
    if (!due || cache_has(pass->self->refs.children, key_join(namespace, job_name(cronjob, due))))
        return;
    warn_of_many_missed(pass, cron, settled);
    if (js_is(cronjob, "spec.concurrencyPolicy", "Replace"))
        JS_EACH (reference, active)
            delete_job(pass, js_find(pass->children, "metadata.uid", js_str(reference, "uid")),
                       false);
    create_job(pass, cron, due);
}

static void plan_cronjob(struct plan *plan, void *context, const char *key)
{
    const struct cronjobs *self = context;
    const json_t *cronjob = cache_get(self->refs.owners, key);
    struct cron cron;

    if (!cronjob)
        return;

    struct pass pass = {plan, self, cronjob, read_children(&self->refs, cronjob),
                        js_pick(cronjob, "status")};
    if (plan_record(&pass))
        return;
    trim_history(&pass, "Complete", "spec.successfulJobsHistoryLimit");
    trim_history(&pass, "Failed", "spec.failedJobsHistoryLimit");
    if (!obj_deleting(cronjob) && !js_bool(cronjob, "spec.suspend") && read_schedule(&pass, &cron))
        plan_start(&pass, &cron);
}

/* A zone is read here, once, since planners do no I/O. */
static void on_cronjob(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct cronjobs *self = context;
    const char *name = zone_name(cache_event_after(event));
    struct err err;
    struct zone *zone = *name && !map_get(&self->zones, name) ? zone_load(name, &err) : NULL;

    if (zone)
        map_put(&self->zones, name, zone);
    reconciler_enqueue(reconciler, event->key);
}

static void index_listed(const json_t *cronjob, json_t *uids)
{
    json_array_extend(uids, active_uids(cronjob));
}

static void on_job(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct cronjobs *self = context;

    if (!cache_event_changed_any(event, "status.conditions metadata.uid metadata.ownerReferences"))
        return;
    controller_ref_enqueue(reconciler, &self->refs, event);
    reconciler_enqueue_all(reconciler,
                           cache_index_keys(cache_index(self->refs.owners, index_listed),
                                            scan_str(event->before, "metadata.uid")));
}

void cronjob_start(const struct controllers *controllers)
{
    struct cronjobs *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *reconciler =
        reconciler_new(controllers->executor, "cronjob-controller", plan_cronjob, self);

    self->refs = controller_ref_manager(cluster_cache(controllers->tenant, &RES_CRON_JOBS),
                                        cluster_cache(controllers->tenant, &RES_JOBS));
    executor_own_map(controllers->executor, &self->zones, free);
    reconciler_watch(reconciler, self->refs.owners, on_cronjob);
    reconciler_watch(reconciler, self->refs.children, on_job);
}
