/* A distribution whose samples lose half their weight each day. Values are in units that make 1
 * small, and are kept to within 5%. */
#pragma once

#include <stdint.h>

enum {
    HISTOGRAM_BUCKETS = 256
};

/* A zeroed one is empty. */
struct histogram {
    int64_t epoch; /* the time at which a sample weighs what it is given */
    double weights[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, double value, double weight, int64_t time);
/* The upper end of the bucket in which `share` of the weight is reached; 0 if it is empty. */
double histogram_percentile(const struct histogram *histogram, double share);
