/* Work on folders that a container may be changing at the same moment. Nothing here follows a link
 * out of the folder, or enters a mount inside it. All of it may wait: keep it off the loop. */
#pragma once

#include "base/err.h"

#include <stdint.h>

/* Whether a name is one step of a path: not empty, "." or "..", and without a slash. */
bool tree_is_name(const char *name);
/* Whether a path is relative, and has no "..". */
bool tree_stays_inside(const char *path);

/* Like `rm -rf`, but it fails at a mount point, with all that is under the mount intact. */
bool tree_remove(const char *path, struct err *err);
/* The bytes that its files take on disk; what cannot be read is left out. */
int64_t tree_usage(const char *path);
/* Likewise, and its inodes with the folder's own. */
struct tree_size {
    int64_t bytes, inodes;
} tree_measure(const char *path);
/* Gives everything to `group`, with permission to read and, unless `read_only`, to write. */
bool tree_give_to_group(const char *path, int64_t group, bool read_only, struct err *err);
/* Whether the folder itself looks as that would leave it. */
bool tree_root_has_group(const char *path, int64_t group, bool read_only);

/* An O_PATH descriptor of `path` inside `root`, or -1. Missing folders are made like the root.
 * Links are followed only while they stay inside. */
int tree_open_inside(const char *root, const char *path, struct err *err);

bool tree_is_mount(const char *path);
/* Takes away what is mounted at `path`, if anything is. */
bool tree_unmount(const char *path, struct err *err);
