#include "base/clock.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

const char *clock_format(int64_t time)
{
    time_t seconds = time / SECOND;
    struct tm parts = {0};
    char text[40];

    gmtime_r(&seconds, &parts);
    return scratch_strndup(text, strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts));
}

int64_t clock_parse(const char *text)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t millis = 0;

    if (!rest)
        return 0;
    if (*rest == '.')
        for (int64_t weight = 100; isdigit((unsigned char)*++rest); weight /= 10)
            millis += (*rest - '0') * weight;
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return 0;
    return (timegm(&parts) - zone.tm_gmtoff) * SECOND + millis;
}

bool clock_parse_duration(const char *text, int64_t *duration)
{
    static const struct {
        const char *suffix;
        int64_t size;
    } units[] = {{"ms", 1}, {"s", SECOND}, {"m", MINUTE}, {"h", HOUR}};
    double total = 0;

    if (!*text)
        return false;
    for (const char *at = text_eq(text, "0") ? "" : text; *at;) {
        char *end;
        double amount = strtod(at, &end);
        size_t unit = 0;

        if (end == at || end != at + strspn(at, "0123456789."))
            return false;
        while (unit < COUNT(units) && !text_starts(end, units[unit].suffix))
            unit++;
        if (unit == COUNT(units))
            return false;
        total += amount * (double)units[unit].size;
        at = end + strlen(units[unit].suffix);
    }
    if (total > 1e15)
        return false;
    *duration = (int64_t)total;
    return true;
}

int64_t clock_backoff(unsigned earlier_failures, int64_t first, int64_t limit)
{
    int64_t delay = first;

    for (unsigned i = 0; i < earlier_failures && delay < limit; i++)
        delay *= 2;
    return delay < limit ? delay : limit;
}
