/* What one cgroup uses, in the same form for cgroup v1 and v2. It reads files: keep it off the
 * loop. A figure that the kernel does not keep is absent, and so is a limit that is not set.
 *
 *   time
 *   cpu         usage, user, system, throttled (nanoseconds); periods, throttledPeriods;
 *               quota, period (microseconds); shares
 *   memory      usage, peak, workingSet, rss, cache, mapped, kernel, activeFile, inactiveFile,
 *               swap, limit, swapLimit, reservation (bytes); faults, majorFaults, limitHits,
 *               oomKills
 *   tasks       processes, threads, threadLimit, firstPID
 *   disks       by "MAJOR:MINOR": readBytes, writeBytes, reads, writes
 *   pressure    cpu, memory and io, each {some, full} with avg10, avg60, avg300 and total
 */
#pragma once

#include "base/json.h"

/* `path` starts with a slash. NULL if there is no such cgroup. */
json_t *cgroup_stats_read(const char *mount, const char *path);
/* The path of the cgroup directly below `parent` that has this runtime's ID in its name, or NULL.
 */
const char *cgroup_stats_find(const char *mount, const char *parent, const char *id);
/* The path of a process's cgroup, from the text of its /proc/PID/cgroup. */
const char *cgroup_stats_path_of(const char *mount, const char *memberships);
