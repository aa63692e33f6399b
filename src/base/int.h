#pragma once

#include <stdint.h>

static inline int64_t int_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t int_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* As `strcmp`, for sorting. */
static inline int int_compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}
