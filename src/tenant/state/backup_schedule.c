#include "tenant/state/backup_schedule.h"

#include "base/calendar/cron.h"
#include "base/file.h"
#include "base/int.h"
#include "base/log.h"
#include "base/metrics.h"
#include "kube/object.h"
#include "net/loop.h"
#include "proc/command.h"
#include "proc/process.h"
#include "tenant/ha/replica.h"
#include "tenant/lifecycle.h"
#include "tenant/publisher.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

static const struct metric age_metric = {
    "sublet_backup_age_seconds", "Time since the bucket last had all of the tenant as it was."};
static const struct metric overdue_metric = {"sublet_backup_overdue_seconds",
                                             "How long a backup has been due without a good one."};
static const struct metric runs_metric = {"sublet_backups_total", "Scheduled backups, by result."};

#define TIME_LIMIT (2 * HOUR)
/* Timers do not follow a clock that jumps. */
#define LONGEST_WAIT HOUR
#define STANDBY_WAIT (5 * SECOND)

struct backup_schedule {
    struct timer timer;
    struct command *child;
    char *scratch_folder; /* the child's, which it cannot remove if it is killed */
    int64_t began, not_before;
    unsigned failures;
};

bool backup_schedule_accepts(const struct tenant *tenant, const json_t *config, struct err *err)
{
    const char *secret = js_str(config, "backup.secret"), *home = tenant->host_namespace;

    if (*secret && tenant->options.mode == MODE_PRIVATE)
        return err_set(err, ERR_INVALID,
                       "backup.secret needs a host; put the credentials in the environment");
    JS_EACH (from, *secret ? js_select(config, "fromHost.secrets[].from") : NULL) {
        const char *shown = js_str(from, "");

        if (text_eq(strchr(shown, '/') ? shown : key_join(home, shown),
                    strchr(secret, '/') ? secret : key_join(home, secret)))
            return err_set(err, ERR_INVALID,
                           "fromHost.secrets would show the tenant %s, which opens the bucket of "
                           "its backups; remove it there",
                           secret);
    }
    return true;
}

bool backup_schedule_check(struct tenant *tenant, struct err *err)
{
    return backup_schedule_accepts(tenant, tenant->config, err);
}

static bool is_on(const struct tenant *tenant)
{
    return tenant->backup_schedule && js_get(tenant->config, "backup");
}

static json_t *read_record(const struct tenant *tenant)
{
    return datadir_read_json(datadir_path(&tenant->dir, BACKUP_RECORD));
}

static const json_t *publish_record(struct tenant *tenant)
{
    const json_t *record = read_record(tenant);

    publisher_set_backup(tenant, js_int(record, "newest"),
                         json_string_value(js_get(record, "error")));
    return record;
}

static json_t *absolute(const char *path)
{
    char here[PATH_MAX];

    if (!path)
        return NULL;
    return js_string(*path != '/' && getcwd(here, sizeof here) ? scratch_printf("%s/%s", here, path)
                                                               : path);
}

static bool write_order(const struct tenant *tenant, struct err *err)
{
    const struct tenant_options *options = &tenant->options;
    json_t *order = js_pick(tenant->config, "backup");

    if (options->mode == MODE_HOSTED)
        js_set(order, "host",
               json_pack("{so* ss* ss}", "kubeconfig", absolute(options->host_kubeconfig),
                         "context", options->host_context, "server", tenant->host_server));
    return datadir_write(&tenant->dir, BACKUP_ORDER, js_dump(order), err);
}

bool backup_schedule_prepare(struct tenant *tenant, struct err *err)
{
    const char *url = js_str(tenant->config, "backup.url");
    const json_t *fresh = json_pack("{ss sI}", "url", url, "since", (json_int_t)clock_now());

    if (!*url) {
        unlink(datadir_path(&tenant->dir, BACKUP_ORDER));
        unlink(datadir_path(&tenant->dir, BACKUP_RECORD));
    } else if (!write_order(tenant, err) ||
               (!js_is(read_record(tenant), "url", url) &&
                !datadir_write(&tenant->dir, BACKUP_RECORD, js_dump(fresh), err))) {
        return false;
    }
    publish_record(tenant);
    return true;
}

/* The configuration's check has read the schedule and its zone. */
static int64_t next_after(const struct tenant *tenant, int64_t time)
{
    const char *schedule = js_str(tenant->config, "backup.schedule");
    struct cron cron;
    struct err ignored;

    cron_parse(&cron, schedule, &ignored);

    struct zone *zone =
        cron_zone_name(schedule) ? zone_load(cron_zone_name(schedule), &ignored) : NULL;
    cron.zone = zone;

    int64_t next = cron_next(&cron, time);
    free(zone);
    return next ? next : INT64_MAX;
}

/* When a backup is due, judged by that field of the record. The first is due at once. */
static int64_t due_after(const struct tenant *tenant, const json_t *record, const char *field)
{
    int64_t last = js_int(record, field), now = clock_now();

    /* A time in the future is from a clock that was wrong, and must not put backups off. */
    return last && last <= now ? next_after(tenant, last) : int_min(js_int(record, "since"), now);
}

static int64_t next_try(const struct tenant *tenant, const json_t *record)
{
    return int_max(due_after(tenant, record, "stored"), tenant->backup_schedule->not_before);
}

static bool is_standby(const struct tenant *tenant)
{
    return tenant->replica && !js_bool(replica_status(tenant), "leads");
}

static void forget_child(struct backup_schedule *self)
{
    if (self->scratch_folder)
        file_remove_tree(self->scratch_folder);
    xreplace(&self->scratch_folder, NULL);
    self->child = NULL;
}

/* For a child that died, or never ran. */
static void record_failure(const struct tenant *tenant, const char *failure)
{
    json_t *record = read_record(tenant);

    if (!json_is_object(record) || js_int(record, "tried") >= tenant->backup_schedule->began)
        return;
    js_set(record, "error", js_string(failure));
    datadir_write(&tenant->dir, BACKUP_RECORD, js_dump(record), &(struct err){0});
}

static void on_done(void *arg, const char *output, const char *failure)
{
    struct tenant *tenant = arg;
    struct backup_schedule *self = tenant->backup_schedule;
    const json_t *backup = js_parse_text(output);
    bool skipped = js_bool(backup, "skipped");
    int64_t now = clock_now();

    forget_child(self);
    if (failure)
        record_failure(tenant, failure);

    const json_t *record = publish_record(tenant);
    self->not_before = next_after(tenant, self->began);
    if (failure) {
        log_warn("backup: %s", js_get(record, "error") ? js_str(record, "error") : failure);
        self->not_before =
            int_min(next_after(tenant, now), now + clock_backoff(self->failures++, MINUTE, HOUR));
    } else {
        self->failures = 0;
        log_write(skipped ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "backup: %s %s",
                  skipped ? "nothing has changed since" : "saved", js_str(backup, "url"));
    }
    metrics_add(&runs_metric, 1, "result",
                failure   ? "failed"
                : skipped ? "skipped"
                          : "taken",
                NULL);
    timer_start(&self->timer, 0);
}

static bool start_child(struct tenant *tenant, struct err *err)
{
    struct backup_schedule *self = tenant->backup_schedule;
    const char *root = getenv("TMPDIR");

    self->began = clock_now();
    self->scratch_folder =
        xstrdup(mkdtemp(scratch_printf("%s/sublet-XXXXXX", root && *root ? root : "/tmp")));
    if (!self->scratch_folder)
        return err_errno(err, "make a temporary folder");
    self->child = command_start(
        &(struct command_spec){
            COMMAND("/proc/self/exe", "backups", "--data-dir", tenant->dir.path, "--now",
                    "--if-changed", "--output=json"),
            process_environment(json_pack("{so}", "TMPDIR", js_string(self->scratch_folder))),
            TIME_LIMIT, on_done, tenant},
        err);
    return self->child != NULL;
}

static void on_timer(void *arg)
{
    struct tenant *tenant = arg;
    int64_t wait = next_try(tenant, read_record(tenant)) - clock_now();
    struct err err;

    if (wait > 0 || is_standby(tenant))
        timer_start(&tenant->backup_schedule->timer,
                    wait > 0 ? int_min(wait, LONGEST_WAIT) : STANDBY_WAIT);
    else if (!start_child(tenant, &err))
        on_done(tenant, NULL, err.text);
}

bool backup_schedule_start(struct tenant *tenant, struct err *err UNUSED)
{
    tenant->backup_schedule = tenant_alloc(tenant, sizeof *tenant->backup_schedule);
    tenant->backup_schedule->timer = (struct timer){on_timer, tenant};
    if (is_on(tenant))
        timer_start(&tenant->backup_schedule->timer, 0);
    return true;
}

void backup_schedule_stop(struct tenant *tenant)
{
    struct backup_schedule *self = tenant->backup_schedule;

    if (self->child)
        command_cancel(self->child);
    forget_child(self);
    timer_stop(&self->timer);
    tenant->backup_schedule = NULL;
}

void backup_schedule_reconfigure(struct tenant *tenant)
{
    const json_t *order = datadir_read_json(datadir_path(&tenant->dir, BACKUP_ORDER));
    bool has_started = tenant->backup_schedule != NULL;
    struct err err;

    if (text_eq(js_dump(js_get(order, "backup")), js_dump(js_get(tenant->config, "backup"))))
        return;
    if (has_started)
        backup_schedule_stop(tenant);
    if (!backup_schedule_prepare(tenant, &err))
        tenant_fail(tenant, "apply the new settings for backups: %s", err.text);
    if (has_started)
        backup_schedule_start(tenant, &err);
}

json_t *backup_schedule_status(struct tenant *tenant)
{
    if (!is_on(tenant) || is_standby(tenant))
        return NULL;

    const json_t *record = publish_record(tenant);
    json_t *status = js_pick(record, "error");
    if (js_int(record, "good"))
        js_set_str(status, "lastGood", clock_format(js_int(record, "good")));
    js_set_str(status, "next", clock_format(next_try(tenant, record)));
    return status;
}

void backup_schedule_measure(struct tenant *tenant)
{
    bool is_in_charge = is_on(tenant) && !is_standby(tenant);
    const json_t *record = is_in_charge ? publish_record(tenant) : NULL;
    int64_t now = clock_now(), good = js_int_or(record, "good", js_int(record, "since"));

    metrics_set(&overdue_metric,
                record ? int_max(now - due_after(tenant, record, "good"), 0) / SECOND : 0, NULL);
    metrics_set(&age_metric, record ? int_max(now - good, 0) / SECOND : 0, NULL);
}
