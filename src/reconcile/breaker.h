/* Notices that a field is written again and again with the same value, which means that another
 * program keeps changing it back, and gives way for a while. */
#pragma once

#include "base/map.h"
#include "net/loop.h"

struct breaker {
    struct map objects; /* UID -> the fields written lately */
    struct timer sweep;
};

/* Counts a write that was made. */
void breaker_count(struct breaker *breaker, const char *uid, const char *path, uint64_t value_hash);
/* If one more such write would be too many: starts the field's pause, and returns true. */
bool breaker_trip(struct breaker *breaker, const char *uid, const char *path, uint64_t value_hash);
/* How much longer that value must not be written to that field; 0 if it may. */
int64_t breaker_wait(const struct breaker *breaker, const char *uid, const char *path,
                     uint64_t value_hash);
bool breaker_is_tripped(const struct breaker *breaker, const char *uid);
void breaker_free(struct breaker *breaker);
