/* The one thread that uses the database. Writes that wait together share a commit, and between
 * commits it expires leases and gives compacted space back. Results reach the loop in the order in
 * which they were made. */
#pragma once

#include "store/db.h"

#include <sys/queue.h>

/* Embedded first in a task. */
struct store_job {
    STAILQ_ENTRY(store_job) entry;
    bool writes;
    void (*run)(struct store_job *job, struct db *db); /* on the thread */
    void (*done)(struct store_job *job);               /* on the loop, once it is durable */
    struct err failure; /* the database failed, and what `run` found or did counts for nothing */
};

/* Called on the loop for each commit that made revisions, before its jobs are done. `history` holds
 * the first of them, or all. */
typedef void worker_commit_fn(void *arg, const struct db_history *history);

/* Waits while it opens and checks the file. Unlike the rest, it can run off the loop. */
struct worker *worker_new(const char *path, bool is_verified, worker_commit_fn *on_commit,
                          void *arg, struct err *err);
/* Before the start. As `quota_set`. */
void worker_set_quota(struct worker *worker, int64_t bytes, const char *prefix);
void worker_start(struct worker *worker);
/* Waits for the jobs that were submitted, and calls their `done`. */
void worker_free(struct worker *worker);

/* The newest revision that the loop has been told of. */
int64_t worker_revision(const struct worker *worker);
void worker_submit(struct worker *worker, struct store_job *job);
/* Ends the thread and frees its caches once it is idle. The next job starts it again. */
void worker_rest(struct worker *worker);
