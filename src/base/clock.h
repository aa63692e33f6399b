/* Times and durations are milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* Since the Unix epoch. Planners use `plan->now` instead. */
int64_t clock_now(void);
/* For intervals: it never jumps. */
int64_t clock_monotonic(void);

/* RFC 3339 in UTC and whole seconds, in scratch memory. */
const char *clock_format(int64_t time);
/* RFC 3339 with any offset and fraction; 0 for anything else. */
int64_t clock_parse(const char *text);
/* A duration as kubectl takes it: "0", "90s", "1h30m", "1.5h", "250ms". */
bool clock_parse_duration(const char *text, int64_t *duration);

/* `first`, doubled for each earlier failure, and at most `limit`. */
int64_t clock_backoff(unsigned earlier_failures, int64_t first, int64_t limit);
