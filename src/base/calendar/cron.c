#include "base/calendar/cron.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#define SPACE " \t\n\v\f\r"
/* Two leap days can be eight years apart. */
#define HORIZON (HOUR * 24 * 366 * 8)

static const struct field {
    int64_t least, most;
    const char *names; /* of the values from `least` on */
} fields[CRON_FIELDS] = {
    {0, 59, ""},
    {0, 23, ""},
    {1, 31, ""},
    {1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
    {0, 6, "sun mon tue wed thu fri sat"},
};

static bool parse_number(const char *text, int64_t *value, struct err *err)
{
    return (text_to_int(text + (*text == '+'), value) && *value >= 0) ||
           err_set(err, ERR_INVALID, "failed to parse a number from \"%s\"", text);
}

static bool parse_value(const struct field *field, const char *text, int64_t *value,
                        struct err *err)
{
    const char *names = field->names;

    *value = field->least;
    for (const char *name; (name = text_next(&names, ' ')); ++*value)
        if (strcasecmp(name, text) == 0)
            return true;
    return parse_number(text, value, err);
}

/* Ends `text` at `separator`, and returns what followed, or NULL. */
static char *split(char *text, char separator)
{
    char *rest = strchr(text, separator);

    if (rest)
        *rest++ = '\0';
    return rest;
}

/* "*", "?", "N" or "N-M", each with an optional "/STEP". */
static bool parse_range(const struct field *field, const char *text, uint64_t *allowed, bool *any,
                        struct err *err)
{
    char *low = scratch_strdup(text), *stride = split(low, '/'), *high = split(low, '-');
    int64_t from = field->least, to = field->most, step = 1;
    bool star = text_eq(low, "*") || text_eq(low, "?");

    if ((stride && !parse_number(stride, &step, err)) ||
        (!star && !parse_value(field, low, &from, err)) ||
        (!star && high && !parse_value(field, high, &to, err)))
        return false;
    if (!star && !high && !stride)
        to = from;
    if (from < field->least || to > field->most || from > to)
        return err_set(err, ERR_INVALID, "%s is not a range within %d-%d", text, (int)field->least,
                       (int)field->most);
    if (!step)
        return err_set(err, ERR_INVALID, "step of range should be a positive number: %s", text);
    for (int64_t value = from; value <= to; value++)
        *allowed |= (uint64_t)((value - from) % step == 0) << value;
    *any |= star && step == 1;
    return true;
}

static bool parse_fields(struct cron *cron, const char *text, struct err *err)
{
    bool any[CRON_FIELDS] = {0};
    size_t count = 0;

    for (size_t len; (len = strcspn(text += strspn(text, SPACE), SPACE)); text += len, count++) {
        const char *list = scratch_strndup(text, len);

        if (strspn(list, ",") == len)
            return err_set(err, ERR_INVALID, "field %zu is an empty list", count + 1);
        for (const char *range; count < CRON_FIELDS && (range = text_next(&list, ','));)
            if (!parse_range(&fields[count], range, &cron->allowed[count], &any[count], err))
                return false;
    }
    cron->either_day = !any[CRON_DAY] && !any[CRON_WEEKDAY];
    return count == CRON_FIELDS ||
           err_set(err, ERR_INVALID, "expected exactly 5 fields, found %zu", count);
}

static bool parse_descriptor(struct cron *cron, const char *text, struct err *err)
{
    static const char *const meanings[][2] = {
        {"@yearly @annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"}, {"@weekly", "0 0 * * 0"},
        {"@daily @midnight", "0 0 * * *"},  {"@hourly", "0 * * * *"},
    };

    for (size_t i = 0; i < COUNT(meanings); i++)
        if (text_among(text, meanings[i][0]))
            return parse_fields(cron, meanings[i][1], err);
    if (!text_starts(text, "@every ") ||
        !clock_parse_duration(text + strlen("@every "), &cron->every))
        return err_set(err, ERR_INVALID, "unrecognized descriptor: %s", text);
    cron->every = cron->every < SECOND ? SECOND : cron->every / SECOND * SECOND;
    return true;
}

const char *cron_zone_name(const char *schedule)
{
    if (!text_starts(schedule, "TZ=") && !text_starts(schedule, "CRON_TZ="))
        return NULL;
    schedule += strcspn(schedule, "=") + 1;
    return scratch_strndup(schedule, strcspn(schedule, " "));
}

bool cron_parse(struct cron *cron, const char *schedule, struct err *err)
{
    *cron = (struct cron){0};
    if (cron_zone_name(schedule))
        schedule += strcspn(schedule, " ");
    schedule += strspn(schedule, SPACE);
    return *schedule == '@' ? parse_descriptor(cron, schedule, err)
                            : parse_fields(cron, schedule, err);
}

static bool allows(const struct cron *cron, enum cron_field field, int value)
{
    return cron->allowed[field] >> value & 1;
}

static bool allows_day(const struct cron *cron, const struct tm *local)
{
    bool day = allows(cron, CRON_DAY, local->tm_mday);
    bool weekday = allows(cron, CRON_WEEKDAY, local->tm_wday);

    return allows(cron, CRON_MONTH, local->tm_mon + 1) &&
           (cron->either_day ? day || weekday : day && weekday);
}

/* How many minutes from this one cannot match. Clocks change on a quarter hour and by at most two
 * hours, so no step can pass over a time that does. */
static int minutes_to_skip(const struct cron *cron, const struct tm *local)
{
    int to_quarter = 15 - local->tm_min % 15;

    if (!allows(cron, CRON_MONTH, local->tm_mon + 1) && local->tm_mday < 27)
        return (27 - local->tm_mday) * 24 * 60;
    if (!allows_day(cron, local))
        return local->tm_hour < 21 ? (21 - local->tm_hour) * 60 : to_quarter;
    if (!allows(cron, CRON_HOUR, local->tm_hour))
        return to_quarter;
    return !allows(cron, CRON_MINUTE, local->tm_min);
}

int64_t cron_next(const struct cron *cron, int64_t after)
{
    if (cron->every)
        return after / SECOND * SECOND + cron->every;
    for (int64_t time = (after / MINUTE + 1) * MINUTE; time < after + HORIZON;) {
        struct tm local = {0};

        gmtime_r(&(time_t){time / SECOND + zone_offset(cron->zone, time / SECOND)}, &local);

        int minutes = minutes_to_skip(cron, &local);
        if (!minutes)
            return time;
        time += minutes * MINUTE;
    }
    return 0;
}

static bool is_due(int64_t time, int64_t now)
{
    return time && time <= now;
}

int64_t cron_latest(const struct cron *cron, int64_t after, int64_t now)
{
    int64_t latest = cron_next(cron, after);

    if (!is_due(latest, now))
        return 0;
    if (cron->every)
        return latest + (now - latest) / cron->every * cron->every;
    /* By halves: no time lies in (end, now]. */
    for (int64_t end = now; end - latest >= MINUTE;) {
        int64_t middle = latest + (end - latest) / 2, found = cron_next(cron, middle);

        if (is_due(found, now))
            latest = found;
        else
            end = middle;
    }
    return latest;
}
