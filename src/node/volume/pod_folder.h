/* A pod's folder on disk. All of it but the first two functions may wait: keep it off the loop.
 *
 *   volumes/NAME                a volume of the pod's own; for one elsewhere, a link to it
 *   subpaths/CONTAINER/INDEX    what a `subPath` led to when the container was made, bound there
 *   containers/CONTAINER/COUNT  the termination log of each run
 *   etc-hosts */
#pragma once

#include "base/json.h"

const char *pod_folder_volume(const char *folder, const char *name);
const char *pod_folder_termination_log(const char *folder, const char *container,
                                       int64_t restart_count);

/* Makes a volume, or brings it up to date, as desired.h describes it. */
bool pod_folder_make_volume(const char *folder, const json_t *desired, struct err *err);
/* These return the path to mount, or NULL. */
const char *pod_folder_bind_subpath(const char *folder, const char *container, size_t index,
                                    const char *root, const char *subpath, struct err *err);
const char *pod_folder_write_hosts(const char *folder, const char *text, struct err *err);
const char *pod_folder_make_termination_log(const char *folder, const char *container,
                                            int64_t restart_count, struct err *err);

/* Takes away the mounts that were made here. */
bool pod_folder_unmount(const char *folder, struct err *err);
/* That, and then the volumes. */
bool pod_folder_remove_volumes(const char *folder, struct err *err);
