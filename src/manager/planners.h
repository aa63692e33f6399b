/* Starts the manager's caches and planners. */
#pragma once

#include "manager/caches.h"

/* The result belongs to the executor, and borrows the rest. */
struct caches *planners_start(struct executor *executor, struct cluster *host,
                              const struct policy *policy);
