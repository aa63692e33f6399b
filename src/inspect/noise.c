#include "inspect/noise.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/json.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"
#define SEPARATORS ",; \n"

enum {
    UNIX_DIGITS = 10,
    VERSION_REACH = 22, /* how far before its number the word may start */
};

/* In `shape`, 9 stands for any digit. */
static bool has_shape(const char *text, const char *shape)
{
    for (; *shape; shape++, text++)
        if (*shape == '9' ? !isdigit((unsigned char)*text) : *text != *shape)
            return false;
    return true;
}

static size_t with_fraction(const char *at, size_t len)
{
    return has_shape(at + len, ".9") ? len + 1 + strspn(at + len + 1, DIGITS) : len;
}

/* In seconds, or in thousandths of them, and so on. */
static bool is_unix_time(const char *at, size_t digits, int64_t now)
{
    return digits >= UNIX_DIGITS && digits <= UNIX_DIGITS + 9 && (digits - UNIX_DIGITS) % 3 == 0 &&
           llabs(strtoll(scratch_strndup(at, UNIX_DIGITS), NULL, 10) * SECOND - now) < 24 * HOUR;
}

/* `at` is the start of a number in `text`. */
static size_t time_length(const char *text, const char *at, int64_t now)
{
    size_t digits = strspn(at, DIGITS), clock = strlen("99:99:99");
    bool is_go_uptime = at - text >= 3 && text_starts(at - 3, "m=+");

    if (has_shape(at, "9999-99-99"))
        return strlen("9999-99-99");
    /* A further colon makes it a hardware address. */
    if (has_shape(at, "99:99:99") && at[clock] != ':' && (at == text || at[-1] != ':'))
        return with_fraction(at, clock);
    return is_go_uptime || is_unix_time(at, digits, now) ? with_fraction(at, digits) : 0;
}

static size_t version_length(const char *text, const char *at, int64_t now UNUSED)
{
    const char *from = at - text > VERSION_REACH ? at - VERSION_REACH : text;
    char lead[VERSION_REACH + 1] = {0};

    memcpy(lead, from, at - from);
    return noise_names_version(lead) ? strspn(at, DIGITS) : 0;
}

static const char *mask(const char *text, int64_t now,
                        size_t (*length)(const char *text, const char *at, int64_t now))
{
    AUTO_BUF struct buf out = {0};

    if (!strpbrk(text, DIGITS))
        return text;
    for (const char *at = text; *at;) {
        size_t plain = strcspn(at, DIGITS), masked = plain ? 0 : length(text, at, now);

        if (!plain && !masked)
            plain = strspn(at, DIGITS);
        buf_add(&out, masked ? "\x01" : at, masked ? 1 : plain);
        at += plain + masked;
    }
    return buf_scratch(&out);
}

const char *noise_without_times(const char *text, int64_t now)
{
    return mask(text, now, time_length);
}

const char *noise_without_versions(const char *text)
{
    return mask(text, 0, version_length);
}

bool noise_names_version(const char *key)
{
    const char *word = strcasestr(key, "resource");

    for (; word; word = strcasestr(word + 1, "resource")) {
        const char *rest = word + strlen("resource");

        if (!strncasecmp(rest + strspn(rest, "-_. "), "version", strlen("version")))
            return true;
    }
    return false;
}

bool noise_gains_version(const char *before, const char *after, const char *version)
{
    size_t start = 0;

    while (before[start] && before[start] == after[start])
        start++;
    while (start && isdigit((unsigned char)after[start - 1]))
        start--;

    size_t old = strspn(before + start, DIGITS), new = strspn(after + start, DIGITS);
    return old && new == strlen(version) && text_starts(after + start, version) &&
           text_eq(before + start + old, after + start + new);
}

static json_t *word_counts(const char *text)
{
    json_t *counts = json_object();

    while (*(text += strspn(text, SEPARATORS))) {
        size_t len = strcspn(text, SEPARATORS);
        json_int_t count = json_integer_value(json_object_getn(counts, text, len));

        json_object_setn_nocheck(counts, text, len, json_integer(count + 1));
        text += len;
    }
    return counts;
}

bool noise_same_words(const char *a, const char *b)
{
    SCRATCH;

    return strlen(a) == strlen(b) && strpbrk(a, SEPARATORS) &&
           json_equal(word_counts(a), word_counts(b));
}
