/* What this process's cgroup, of version 1 or 2, and those above it allow. */
#pragma once

#include <stdint.h>

/* 0 where there is no limit. */
struct cgroup_limits {
    int64_t memory; /* in bytes */
    int64_t cpus;   /* rounded up */
};

/* `root` stands before /proc and /sys, and is "" but in tests. */
struct cgroup_limits cgroup_limits_read(const char *root);
