#include "base/log.h"

#include "base/clock.h"
#include "base/json.h"

#include <stdio.h>

static const char *const level_names[] = {"debug", "info", "warn", "error"};

static enum log_level threshold = LOG_LEVEL_INFO;
static bool as_json;

bool log_parse_level(const char *name, enum log_level *level)
{
    for (size_t i = 0; i < COUNT(level_names); i++) {
        if (text_eq(name, level_names[i])) {
            *level = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_set_json(bool json)
{
    as_json = json;
}

bool log_is_json(void)
{
    return as_json;
}

void log_write(enum log_level level, const char *fmt, ...)
{
    if (level < threshold)
        return;

    SCRATCH;
    const char *time = clock_format(clock_now()), *name = level_names[level];
    va_list args;

    va_start(args, fmt);
    const char *message = scratch_vprintf(fmt, args);
    va_end(args);
    fputs(as_json ? scratch_printf("{\"time\":\"%s\",\"level\":\"%s\",\"msg\":%s}\n", time, name,
                                   js_dump(js_string(message)))
                  : scratch_printf("%s %-5s %s\n", time, name, text_one_line(message)),
          stderr);
}
