/* The etcd calls that kube-apiserver makes, served on a Unix socket from one SQLite file. */
#pragma once

#include "base/err.h"

#include <stdint.h>

struct store_options {
    const char *path;        /* made if absent; the caller sees to it that no one else serves it */
    const char *socket_path; /* for --etcd-servers=unix://PATH */
    int64_t progress_interval; /* between notifications to quiet watches; 0 is the default */
};

/* Waits while it checks the whole file, so call it before the loop has other work. */
struct store *store_open(const struct store_options *options, struct err *err);
/* Waits for the writes in flight. Stop the API server first. */
void store_close(struct store *store);

/* For while the API server is stopped: gives back the thread and the caches, and sets no timer. The
 * next request undoes it, and leases that fell due meanwhile expire then. Takes NULL. */
void store_release(struct store *store);
