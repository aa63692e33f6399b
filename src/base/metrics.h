/* Counters and gauges in the Prometheus text format. For the loop's thread only. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

/* Label names and values follow in pairs, then NULL. A name that ends in "_total" is a counter. */
void metrics_add(const char *name, int64_t amount, ...) __attribute__((sentinel));
void metrics_render(struct buf *out);
void metrics_reset(void);
