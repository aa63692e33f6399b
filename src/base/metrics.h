/* Counters, gauges and histograms in the Prometheus text format. For the loop's thread only.
 *
 * Label names and values follow in pairs, then NULL. Counting allocates only for a new series.
 * Tenants choose some label values, so a value is cut to METRICS_MAX_VALUE bytes, and past
 * METRICS_MAX_SERIES of one metric, new series are counted together with each value as "other". */
#pragma once

#include "base/buf.h"

#include <stdint.h>

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    METRICS_MAX_SERIES = 200,
    METRICS_MAX_VALUE = 100,
};

/* A static constant in the file that counts it. A name that ends in "_total" is a counter. */
struct metric {
    const char *name, *help;
};

void metrics_add(const struct metric *metric, int64_t amount, ...) __attribute__((sentinel));
void metrics_set(const struct metric *metric, int64_t value, ...) __attribute__((sentinel));
/* Adds a duration to a histogram, which is shown in seconds. */
void metrics_observe(const struct metric *metric, int64_t milliseconds, ...)
    __attribute__((sentinel));

void metrics_render(struct buf *out);
void metrics_reset(void);
