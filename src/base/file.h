#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/types.h>

#define AUTO_FD __attribute__((cleanup(file_close)))
/* Leaves `errno` as it is. A negative descriptor is fine. */
void file_close(const int *fd);
/* On a failure `errno` says why. */
bool file_write_all(int fd, const char *bytes, size_t len);

/* Appends the file to `out`. One of more than `limit` bytes is refused. */
bool file_read(const char *path, size_t limit, struct buf *out, struct err *err);
/* Its text in scratch memory, or "" if it cannot be read. */
const char *file_text(const char *path, size_t limit);

/* Durably, and so that a reader or a crash sees the old content or the new, never a part. */
bool file_replace(const char *path, const void *bytes, size_t len, mode_t mode, struct err *err);

/* Either may be "-", for stdin or stdout. A new file is its owner's alone, and is synced. */
bool file_copy(const char *from, const char *to, struct err *err);
/* A durable rename. */
bool file_move(const char *from, const char *to, struct err *err);
/* Like `rm -rf`. On a failure `errno` says why. */
bool file_remove_tree(const char *path);
/* A folder's names in scratch memory: sorted, without hidden ones, and ended by NULL. */
const char **file_list(const char *folder, struct err *err);

/* Like `mkdir -p`. */
bool file_make_dirs(const char *path, mode_t mode, struct err *err);
