/* The container of a snapshot: a tar.zst, followed by the SHA-256 of all its bytes in a frame that
 * zstd skips. These calls wait for the disk. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

struct bundle_writer;

/* With a NULL `path` it only measures. */
struct bundle_writer *bundle_create(const char *path, struct err *err);
bool bundle_add(struct bundle_writer *writer, const char *name, const struct buf *content,
                struct err *err);
/* Makes it appear at its path, whole, durable, and for its owner only. */
bool bundle_commit(struct bundle_writer *writer, struct err *err);
/* After the commit. */
int64_t bundle_size(const struct bundle_writer *writer);
/* Takes NULL. Without a commit, nothing is left behind. */
void bundle_writer_free(struct bundle_writer *writer);

/* Runs in a scratch scope of its own. */
typedef bool bundle_visit_fn(void *arg, const char *name, const struct buf *content,
                             struct err *err);

/* A descriptor for `bundle_read`, or -1 unless the whole file matches its checksum. */
int bundle_open(const char *path, struct err *err);
/* Visits each file in order. It can be repeated. */
bool bundle_read(int fd, bundle_visit_fn *visit, void *arg, struct err *err);
