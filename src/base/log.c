#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>

static enum log_level threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_write(enum log_level level, const char *fmt, ...)
{
    static const char *const names[] = {"debug", "info", "warn", "error"};

    if (level < threshold)
        return;

    SCRATCH;
    va_list args;

    va_start(args, fmt);
    const char *message = text_one_line(scratch_vprintf(fmt, args));
    va_end(args);
    fputs(scratch_printf("%s %-5s %s\n", clock_format(clock_now()), names[level], message), stderr);
}
