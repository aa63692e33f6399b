#include "store/worker.h"

#include "base/arena.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/thread.h"
#include "net/loop.h"
#include "store/quota.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* Well under a slice of db_sweep, so that compaction outruns any load. */
    BATCH_LIMIT = 256,
    PUSH_BUDGET = 1 << 20,
};
#define RETRY_DELAY SECOND

STAILQ_HEAD(jobs, store_job);

/* What the thread hands to the loop. */
struct report {
    STAILQ_ENTRY(report) entry;
    struct jobs jobs;
    struct db_state state;
    struct arena arena;
    struct db_history history;
    bool wrote, untidy, last;
    struct err failure; /* of the write */
};
STAILQ_HEAD(reports, report);

struct worker {
    /* The thread's. */
    struct db db;
    bool shrinking;
    int64_t tidy_after; /* on the monotonic clock: a failure is not retried at once */

    /* Shared. */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct jobs queue;
    struct reports reports;
    bool nudged, resting, closing;
    int reported_fd;

    /* The loop's. */
    pthread_t thread;
    bool running, failing, untidy;
    struct db_state state;
    struct event *reported;
    struct timer chores;
    worker_commit_fn *on_commit;
    void *arg;
};

static struct report *new_report(void)
{
    struct report *report = NEW(struct report);

    STAILQ_INIT(&report->jobs);
    return report;
}

static void post(struct worker *worker, struct report *report)
{
    report->state = worker->db.committed;
    report->untidy =
        worker->shrinking || db_needs_sweep(&worker->db) || quota_needs_compaction(&worker->db);
    pthread_mutex_lock(&worker->lock);
    STAILQ_INSERT_TAIL(&worker->reports, report, entry);
    pthread_mutex_unlock(&worker->lock);
    eventfd_write(worker->reported_fd, 1);
}

static void run_read(struct worker *worker, struct store_job *job)
{
    struct report *report = new_report();
    SCRATCH;

    job->run(job, &worker->db);
    db_finish(&worker->db, &job->failure);
    STAILQ_INSERT_TAIL(&report->jobs, job, entry);
    post(worker, report);
}

static void read_changes(struct db *db, int64_t from, struct report *report)
{
    struct err ignored; /* watchers fall behind, read for themselves, and are told */
    SCRATCH_IN(&report->arena);

    report->history = db_history(db, all_keys, from, PUSH_BUDGET);
    if (!db_finish(db, &ignored))
        report->history = (struct db_history){.from = from, .through = from - 1};
}

static void commit(struct worker *worker, struct report *report)
{
    struct db *db = &worker->db;
    int64_t before = db->committed.revision;
    struct store_job *job;

    if (!db_finish(db, &report->failure)) {
        STAILQ_FOREACH(job, &report->jobs, entry)
        job->failure = report->failure;
        worker->tidy_after = clock_monotonic() + RETRY_DELAY;
        db_checkpoint(db); /* on a full disk, the log's space may be enough to go on */
    } else if (db->now.revision > before) {
        report->wrote = true;
        db_claim_space(db);
        read_changes(db, before + 1, report);
    }
    if (db->lacks_room) {
        err_set(&report->failure, ERR_RETRY, SQL_DISK_FULL);
        db_checkpoint(db); /* or the log would take what is left for deletions */
    }
    post(worker, report);
}

/* Reads go first, so that they neither wait for the disk nor see what may yet be rolled back. */
static void run_batch(struct worker *worker, struct jobs *batch)
{
    struct report *writes = new_report();
    struct store_job *job;
    SCRATCH;

    while ((job = STAILQ_FIRST(batch))) {
        STAILQ_REMOVE_HEAD(batch, entry);
        if (job->writes)
            STAILQ_INSERT_TAIL(&writes->jobs, job, entry);
        else
            run_read(worker, job);
    }
    if (STAILQ_EMPTY(&writes->jobs)) {
        free(writes);
        return;
    }
    db_begin(&worker->db);
    STAILQ_FOREACH(job, &writes->jobs, entry)
    job->run(job, &worker->db);
    commit(worker, writes);
}

static bool has_chores(const struct worker *worker)
{
    const struct db *db = &worker->db;

    return clock_monotonic() >= worker->tidy_after &&
           (worker->shrinking || db_needs_sweep(db) || quota_needs_compaction(db) ||
            (db->now.next_expiry && db->now.next_expiry <= clock_now()));
}

/* One slice, in a transaction of its own: its failure must not fail a client's write. */
static void do_chores(struct worker *worker)
{
    struct db *db = &worker->db;
    SCRATCH;

    db_begin(db);
    db_lease_expire(db, clock_now());
    if (quota_needs_compaction(db))
        quota_compact(db);

    bool sweeps = db_needs_sweep(db), shrunk = false;
    if (sweeps)
        db_sweep(db);
    else if (worker->shrinking)
        shrunk = !db_shrink(db) && !db->sql.code;
    commit(worker, new_report());
    worker->shrinking = sweeps || (worker->shrinking && !shrunk);
    if (shrunk)
        db_checkpoint(db);
}

/* False when the thread should end. */
static bool await_work(struct worker *worker, struct jobs *batch)
{
    struct store_job *job;

    pthread_mutex_lock(&worker->lock);
    while (STAILQ_EMPTY(&worker->queue) && !worker->nudged && !worker->resting &&
           !has_chores(worker))
        pthread_cond_wait(&worker->wake, &worker->lock);
    worker->nudged = false;
    for (int i = 0; i < BATCH_LIMIT && (job = STAILQ_FIRST(&worker->queue)); i++) {
        STAILQ_REMOVE_HEAD(&worker->queue, entry);
        STAILQ_INSERT_TAIL(batch, job, entry);
    }

    bool goes_on =
        !STAILQ_EMPTY(batch) || !worker->resting || (!worker->closing && has_chores(worker));
    pthread_mutex_unlock(&worker->lock);
    return goes_on;
}

static void *run_thread(void *arg)
{
    struct worker *worker = arg;
    struct jobs batch = STAILQ_HEAD_INITIALIZER(batch);

    while (await_work(worker, &batch)) {
        if (has_chores(worker))
            do_chores(worker);
        run_batch(worker, &batch);
    }
    db_checkpoint(&worker->db);
    sql_release(&worker->db.sql);

    struct report *report = new_report();
    report->last = true;
    post(worker, report);
    return NULL;
}

static void start_thread(struct worker *worker)
{
    int failure = thread_start(&worker->thread, run_thread, worker);

    worker->running = !failure;
    if (failure) {
        log_warn("store: start a thread: %s", strerror(failure));
        timer_start(&worker->chores, RETRY_DELAY);
    }
}

static void signal_thread(struct worker *worker, bool rest, struct store_job *job)
{
    pthread_mutex_lock(&worker->lock);
    if (job)
        STAILQ_INSERT_TAIL(&worker->queue, job, entry);
    worker->resting = rest;
    worker->nudged = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake);
    if (!worker->running && !rest)
        start_thread(worker);
}

/* The thread sleeps without a deadline, so the loop keeps its time. */
static void schedule_chores(struct worker *worker, int64_t at_least)
{
    int64_t delay = worker->untidy ? RETRY_DELAY : worker->state.next_expiry - clock_now();

    if (!worker->running)
        return;
    if (worker->resting || !(worker->untidy || worker->state.next_expiry))
        timer_stop(&worker->chores);
    else
        timer_start(&worker->chores, delay > at_least ? delay : at_least);
}

static void on_chores_due(void *arg)
{
    signal_thread(arg, false, NULL);
    schedule_chores(arg, RETRY_DELAY / 4);
}

static void log_health(struct worker *worker, const struct report *report)
{
    if (report->failure.kind && !worker->failing)
        log_error("store: writes fail: %s", report->failure.text);
    if (!report->failure.kind && report->wrote && worker->failing)
        log_info("store: writes work again");
    worker->failing = report->failure.kind || (worker->failing && !report->wrote);
}

static void on_thread_ended(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
    worker->running = false;
    if (!STAILQ_EMPTY(&worker->queue) || !worker->resting)
        start_thread(worker);
    else
        heap_release();
}

static void take_report(struct worker *worker, struct report *report)
{
    struct store_job *job;
    SCRATCH;

    worker->state = report->state;
    worker->untidy = report->untidy;
    log_health(worker, report);
    if (report->wrote)
        worker->on_commit(worker->arg, &report->history);
    while ((job = STAILQ_FIRST(&report->jobs))) {
        STAILQ_REMOVE_HEAD(&report->jobs, entry);
        job->done(job);
    }
    arena_free(&report->arena);
    if (report->last)
        on_thread_ended(worker);
    free(report);
}

static void on_reported(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct worker *worker = arg;
    struct reports reports = STAILQ_HEAD_INITIALIZER(reports);
    struct report *report;
    eventfd_t count;

    eventfd_read(fd, &count);
    pthread_mutex_lock(&worker->lock);
    STAILQ_CONCAT(&reports, &worker->reports);
    pthread_mutex_unlock(&worker->lock);
    while ((report = STAILQ_FIRST(&reports))) {
        STAILQ_REMOVE_HEAD(&reports, entry);
        take_report(worker, report);
    }
    schedule_chores(worker, 0);
}

struct worker *worker_new(const char *path, bool is_verified, worker_commit_fn *on_commit,
                          void *arg, struct err *err)
{
    struct worker *worker = NEW(struct worker);

    *worker = (struct worker){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .wake = PTHREAD_COND_INITIALIZER,
                              .reported_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .shrinking = true, /* the last run may have been cut short */
                              .chores = {on_chores_due, worker},
                              .on_commit = on_commit,
                              .arg = arg};
    if (worker->reported_fd < 0 ? err_errno(err, "open %s", path)
                                : db_open(&worker->db, path, is_verified, err)) {
        STAILQ_INIT(&worker->queue);
        STAILQ_INIT(&worker->reports);
        worker->state = worker->db.now;
        return worker;
    }
    if (worker->reported_fd >= 0)
        close(worker->reported_fd);
    free(worker);
    return NULL;
}

void worker_set_quota(struct worker *worker, int64_t bytes, const char *prefix)
{
    quota_set(&worker->db, bytes, prefix);
}

void worker_start(struct worker *worker)
{
    worker->reported =
        event_new(loop_base(), worker->reported_fd, EV_READ | EV_PERSIST, on_reported, worker);
    event_add(worker->reported, NULL);
    start_thread(worker);
}

void worker_free(struct worker *worker)
{
    struct store_job *job;

    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_mutex_unlock(&worker->lock);
    worker_rest(worker);
    while (worker->running) {
        poll(&(struct pollfd){worker->reported_fd, POLLIN}, 1, -1);
        on_reported(worker->reported_fd, EV_READ, worker);
    }
    while ((job = STAILQ_FIRST(&worker->queue))) {
        STAILQ_REMOVE_HEAD(&worker->queue, entry);
        err_set(&job->failure, ERR_FAILED, "the store has stopped");
        job->done(job);
    }
    timer_stop(&worker->chores);
    db_close(&worker->db);
    if (worker->reported)
        event_free(worker->reported);
    close(worker->reported_fd);
    free(worker);
}

int64_t worker_revision(const struct worker *worker)
{
    return worker->state.revision;
}

void worker_submit(struct worker *worker, struct store_job *job)
{
    signal_thread(worker, worker->closing, job);
}

void worker_rest(struct worker *worker)
{
    if (worker->running)
        timer_stop(&worker->chores);
    signal_thread(worker, true, NULL);
}
