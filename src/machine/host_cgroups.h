/* The embedded host's cgroups: a folder in each hierarchy, which is the root of that hierarchy for
 * everything inside. `folders` is a list of absolute paths. */
#pragma once

#include "base/json.h"

/* Where they are to be, for the host in `host_folder`. It makes none. */
json_t *host_cgroups_choose(const char *host_folder, struct err *err);
/* Makes them and moves this process there. */
bool host_cgroups_create(const json_t *folders, struct err *err);
/* For a process that comes later. */
bool host_cgroups_join(const json_t *folders, struct err *err);
/* In new cgroup and mount namespaces, over a new /sys. */
bool host_cgroups_mount(const json_t *folders, struct err *err);
/* Fails while a process is left in them. */
bool host_cgroups_remove(const json_t *folders, struct err *err);
