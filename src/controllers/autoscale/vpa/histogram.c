#include "controllers/autoscale/vpa/histogram.h"

#include "base/clock.h"

#include <math.h>

#define HALF_LIFE (24 * HOUR)
#define GROWTH 1.05

static double bucket_end(int bucket)
{
    return (pow(GROWTH, bucket + 1) - 1) / (GROWTH - 1);
}

static int bucket_of(double value)
{
    double bucket = log(fmax(value, 0) * (GROWTH - 1) + 1) / log(GROWTH);

    return (int)fmin(bucket, HISTOGRAM_BUCKETS - 1);
}

/* Rather than old samples fade, new ones weigh more; all are scaled back now and then. */
void histogram_add(struct histogram *histogram, double value, double weight, int64_t time)
{
    double half_lives = (double)(time - histogram->epoch) / HALF_LIFE;

    if (half_lives > 10) {
        for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
            histogram->weights[i] *= exp2(-half_lives);
        histogram->epoch = time;
        half_lives = 0;
    }
    histogram->weights[bucket_of(value)] += weight * exp2(half_lives);
}

double histogram_percentile(const struct histogram *histogram, double share)
{
    double total = 0, passed = 0;

    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->weights[i];
    for (int i = 0; i < HISTOGRAM_BUCKETS && total > 0; i++) {
        passed += histogram->weights[i];
        if (passed >= share * total)
            return bucket_end(i);
    }
    return 0;
}
