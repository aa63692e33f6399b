/* Time zones from the system's TZif files (RFC 8536). The C library has only one zone for the whole
 * process, and would open any path that TZ names. */
#pragma once

#include "base/err.h"

#include <stdint.h>

struct zone;

/* Reads `name` from $TZDIR or /usr/share/zoneinfo, and from nowhere else. Free it with `free`. */
struct zone *zone_load(const char *name, struct err *err);
struct zone *zone_parse(const void *bytes, size_t len, struct err *err);

/* Seconds east of UTC at a time in Unix seconds. A NULL zone is UTC. */
int32_t zone_offset(const struct zone *zone, int64_t seconds);
/* RFC 3339 with the zone's offset, in scratch memory. `time` is in milliseconds. */
const char *zone_format(const struct zone *zone, int64_t time);
