#include "base/calendar/zone.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum {
    HEADER_SIZE = 44,
    TYPE_SIZE = 6,
    MAX_FILE_SIZE = 256 << 10,
    MAX_NAME = 128,
    DAY_SECONDS = 86400
};

/* The `week`th `weekday` of `month`, where week 5 is the last, at a local `time`. */
struct rule {
    int32_t month, week, weekday, time;
};

struct zone {
    int32_t first_offset;
    /* What holds after the last listed change. */
    bool has_summer;
    int32_t standard, summer;
    struct rule begins, ends;
    size_t count;
    struct {
        int64_t at;
        int32_t offset;
    } changes[];
};

static uint64_t big_endian(const uint8_t *bytes, size_t len)
{
    uint64_t value = 0;

    for (size_t i = 0; i < len; i++)
        value = value << 8 | bytes[i];
    return value;
}

static bool skip(const char **at, char expected)
{
    bool found = **at == expected;

    *at += found;
    return found;
}

static bool read_number(const char **at, int32_t most, int32_t *value)
{
    const char *start = *at;

    for (*value = 0; isdigit((unsigned char)**at) && *value <= most; ++*at)
        *value = *value * 10 + (**at - '0');
    return *at != start && *value <= most;
}

/* [+-]h[:m[:s]] */
static bool read_time(const char **at, int32_t *seconds)
{
    int32_t sign = !skip(at, '+') && skip(at, '-') ? -1 : 1, hours, minutes = 0, rest = 0;

    if (!read_number(at, 167, &hours) || (skip(at, ':') && !read_number(at, 59, &minutes)) ||
        (skip(at, ':') && !read_number(at, 59, &rest)))
        return false;
    *seconds = sign * (hours * 3600 + minutes * 60 + rest);
    return true;
}

static bool skip_abbreviation(const char **at)
{
    bool quoted = skip(at, '<');
    size_t len = quoted ? strcspn(*at, ">") : strspn(*at, LETTERS);

    *at += len;
    return len && (!quoted || skip(at, '>'));
}

/* ",Mm.w.d[/time]", the only form that today's zones use. */
static bool read_rule(const char **at, struct rule *rule)
{
    rule->time = 2 * 3600;
    return skip(at, ',') && skip(at, 'M') && read_number(at, 12, &rule->month) && skip(at, '.') &&
           read_number(at, 5, &rule->week) && skip(at, '.') && read_number(at, 6, &rule->weekday) &&
           (!skip(at, '/') || read_time(at, &rule->time));
}

/* A POSIX TZ string, whose offsets count westwards. Without one, the last change stands. */
static void read_footer(struct zone *zone, const char *at)
{
    int32_t west;

    if (!skip(&at, '\n') || !skip_abbreviation(&at) || !read_time(&at, &west))
        return;
    zone->standard = -west;
    west -= 3600;
    zone->has_summer = skip_abbreviation(&at) && (*at == ',' || read_time(&at, &west)) &&
                       read_rule(&at, &zone->begins) && read_rule(&at, &zone->ends);
    zone->summer = -west;
}

struct block {
    uint64_t changes, types, size; /* the size includes the header */
};

static bool read_header(const uint8_t *bytes, size_t len, size_t time_size, struct block *block)
{
    if (len < HEADER_SIZE || memcmp(bytes, "TZif", 4) != 0 || bytes[4] < '2')
        return false;

    uint64_t flags = big_endian(bytes + 20, 4) + big_endian(bytes + 24, 4);
    uint64_t leaps = big_endian(bytes + 28, 4), text = big_endian(bytes + 40, 4);

    block->changes = big_endian(bytes + 32, 4);
    block->types = big_endian(bytes + 36, 4);
    block->size = HEADER_SIZE + block->changes * (time_size + 1) + block->types * TYPE_SIZE + text +
                  leaps * (time_size + 4) + flags;
    return block->types && block->size <= len;
}

static int32_t offset_of_type(const uint8_t *types, size_t type)
{
    return (int32_t)big_endian(types + type * TYPE_SIZE, 4) % (2 * DAY_SECONDS);
}

struct zone *zone_parse(const void *bytes, size_t len, struct err *err)
{
    const uint8_t *at = bytes;
    struct block old, block;

    /* The same data comes first with 32-bit times. */
    if (!read_header(at, len, 4, &old) || !read_header(at + old.size, len - old.size, 8, &block))
        return err_null(err, ERR_INVALID, "malformed time zone information");

    const uint8_t *times = at + old.size + HEADER_SIZE, *kinds = times + 8 * block.changes;
    const uint8_t *types = kinds + block.changes;
    struct zone *zone = xcalloc(1, sizeof *zone + block.changes * sizeof *zone->changes);

    zone->first_offset = offset_of_type(types, 0);
    zone->count = block.changes;
    for (size_t i = 0; i < zone->count; i++) {
        zone->changes[i].at = (int64_t)big_endian(times + 8 * i, 8);
        zone->changes[i].offset = offset_of_type(types, kinds[i] < block.types ? kinds[i] : 0);
    }
    read_footer(zone, scratch_strndup((const char *)at + old.size + block.size,
                                      len - old.size - block.size));
    return zone;
}

/* No dots, so no way up; one spelling for each file; and not the link to the machine's own zone. */
static bool is_plain_name(const char *name)
{
    return strlen(name) <= MAX_NAME && isalpha((unsigned char)*name) &&
           !name[strspn(name, LETTERS "0123456789/_+-")] && !strstr(name, "//") &&
           !text_ends(name, "localtime");
}

struct zone *zone_load(const char *name, struct err *err)
{
    const char *folder = getenv("TZDIR");
    char root[PATH_MAX], path[PATH_MAX];
    AUTO_BUF struct buf bytes = {0};
    struct zone *zone = NULL;

    if (text_eq(name, "UTC"))
        return NEW(struct zone);
    if (is_plain_name(name) && realpath(folder && *folder ? folder : "/usr/share/zoneinfo", root) &&
        realpath(scratch_printf("%s/%s", root, name), path) &&
        text_starts(path, scratch_printf("%s/", root)) &&
        file_read(path, MAX_FILE_SIZE, &bytes, err))
        zone = zone_parse(bytes.data, bytes.len, err);
    /* A tenant reads this, so it tells nothing about the machine's files. */
    if (!zone)
        err_set(err, ERR_NOT_FOUND, "unknown time zone %s", name);
    return zone;
}

/* In local seconds. */
static int64_t rule_time(const struct rule *rule, int year)
{
    struct tm first = {.tm_year = year, .tm_mon = rule->month - 1, .tm_mday = 1};
    struct tm next = {.tm_year = year, .tm_mon = rule->month, .tm_mday = 1};
    int64_t day = timegm(&first);

    day += ((rule->weekday - first.tm_wday + 7) % 7 + 7 * (rule->week - 1)) * DAY_SECONDS;
    if (day >= timegm(&next))
        day -= 7 * DAY_SECONDS;
    return day + rule->time;
}

static int32_t offset_by_rule(const struct zone *zone, int64_t seconds)
{
    struct tm local = {0};

    gmtime_r(&(time_t){seconds + zone->standard}, &local);

    int64_t begins = rule_time(&zone->begins, local.tm_year) - zone->standard;
    int64_t ends = rule_time(&zone->ends, local.tm_year) - zone->summer;
    bool summer =
        begins < ends ? begins <= seconds && seconds < ends : seconds < ends || begins <= seconds;

    return summer ? zone->summer : zone->standard;
}

int32_t zone_offset(const struct zone *zone, int64_t seconds)
{
    size_t passed = 0;

    if (!zone)
        return 0;
    for (size_t end = zone->count; passed < end;) {
        size_t middle = (passed + end) / 2;

        if (zone->changes[middle].at <= seconds)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed == zone->count && zone->has_summer)
        return offset_by_rule(zone, seconds);
    return passed ? zone->changes[passed - 1].offset : zone->first_offset;
}

const char *zone_format(const struct zone *zone, int64_t time)
{
    int32_t offset = zone_offset(zone, time / SECOND);
    const char *local = clock_format(time + offset * SECOND);

    if (!offset)
        return local;
    return scratch_printf("%.*s%c%02d:%02d", (int)strlen(local) - 1, local, offset < 0 ? '-' : '+',
                          abs(offset) / 3600, abs(offset) / 60 % 60);
}
