#include "model/nginx_limits.h"

#include "config/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    KIB = 1024
};

static const struct rule {
    const char *names;
    enum {
        BYTES,
        SECONDS,
        NUMBER
    } unit;
    const char *setting; /* or NULL, with `most` */
    int64_t most;
    bool zero_is_endless;
} rules[] = {
    {"proxy-body-size", BYTES, "isolation.ingress.maxBodySize", .zero_is_endless = true},
    {"client-body-buffer-size proxy-buffer-size proxy-busy-buffers-size", BYTES,
     "isolation.ingress.maxBufferSize"},
    {"proxy-max-temp-file-size", BYTES, "isolation.ingress.maxBodySize"},
    {"proxy-connect-timeout proxy-read-timeout proxy-send-timeout proxy-next-upstream-timeout",
     SECONDS, "isolation.ingress.maxTimeout"},
    {"proxy-buffers-number", NUMBER, .most = 32},
    {"proxy-next-upstream-tries", NUMBER, .most = 10, .zero_is_endless = true},
};

static const struct rule *find_rule(const char *key)
{
    for (const struct rule *rule = rules; rule < rules + COUNT(rules); rule++)
        if (text_starts(key, NGINX_PREFIX) && text_among(key + strlen(NGINX_PREFIX), rule->names))
            return rule;
    return NULL;
}

static int64_t most_of(const json_t *config, const struct rule *rule)
{
    if (rule->unit == BYTES)
        return config_bytes(config, rule->setting);
    return rule->unit == SECONDS ? config_seconds(config, rule->setting) : rule->most;
}

/* Negative if it is no number as nginx writes them. A double cannot overflow. */
static double parse(const char *value, bool is_size)
{
    static const char suffixes[] = "bkmg";
    const char *end = value + strspn(value, "0123456789");
    const char *suffix = is_size && *end ? strchr(suffixes, tolower((unsigned char)*end)) : NULL;
    double number = 0;

    if (end == value || end[suffix != NULL])
        return -1;
    for (; value < end; value++)
        number = number * 10 + (*value - '0');
    for (; suffix && suffix > suffixes; suffix--)
        number *= KIB;
    return number;
}

static const char *format_size(int64_t bytes)
{
    if (bytes % ((int64_t)KIB * KIB) == 0)
        return scratch_printf("%" PRId64 "m", bytes / KIB / KIB);
    return bytes % KIB ? scratch_printf("%" PRId64, bytes)
                       : scratch_printf("%" PRId64 "k", bytes / KIB);
}

const char *nginx_limit_value(const json_t *config, const char *key, const char *value,
                              const char **limit)
{
    const struct rule *rule = find_rule(key);
    int64_t most = rule ? most_of(config, rule) : 0;

    if (!most)
        return value;

    double number = parse(value, rule->unit == BYTES);
    if (number >= rule->zero_is_endless && number <= (double)most)
        return value;
    *limit = rule->setting ? rule->setting : "sublet's limit";
    if (number < 0)
        return NULL;
    return rule->unit == BYTES ? format_size(most) : scratch_printf("%" PRId64, most);
}
