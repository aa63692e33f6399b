/* Prometheus's text format, for series that are made when they are asked for. */
#pragma once

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

/* The samples of one metric, which must follow each other. A name that ends in "_total" is a
 * counter. */
struct family {
    struct buf *out;
    const char *name;
    bool has_begun;
};

/* `labels` is as from `samples_labels`, and may be "". `time` may be 0. */
void samples_add(struct family *family, const char *labels, double value, int64_t time);
/* A metric that has only this sample. */
void samples_add_one(struct buf *out, const char *name, const char *labels, double value);
/* Names and values follow in pairs, then NULL. Gives `a="1",b="2"`, in scratch memory. */
const char *samples_labels(const char *name, ...) __attribute__((sentinel));
