/* Schedules as Kubernetes reads them: five fields, or a word such as @daily or "@every 90m". */
#pragma once

#include "base/calendar/zone.h"

enum cron_field {
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELDS
};

struct cron {
    uint64_t allowed[CRON_FIELDS]; /* a bit for each value */
    bool either_day;               /* both day fields are restricted, so one match is enough */
    int64_t every;                 /* instead of the fields, unless 0 */
    const struct zone *zone;       /* the caller's to set; NULL is UTC */
};

/* The zone that a leading TZ= or CRON_TZ= names, or NULL. */
const char *cron_zone_name(const char *schedule);
bool cron_parse(struct cron *cron, const char *schedule, struct err *err);

/* The first time later than `after`; 0 if there is none. A local time that the clocks skip does not
 * happen, and one that they repeat happens twice. */
int64_t cron_next(const struct cron *cron, int64_t after);
/* The last time in (after, now], however many there are; 0 if there is none. */
int64_t cron_latest(const struct cron *cron, int64_t after, int64_t now);
