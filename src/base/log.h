/* One line on stderr for each message. Control characters are escaped, so no text forges a line. */
#pragma once

#include "base/alloc.h"

#include <stdbool.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR
};

bool log_parse_level(const char *name, enum log_level *level);
/* The default is LOG_LEVEL_INFO. */
void log_set_level(enum log_level level);
/* Each line as an object with `time`, `level` and `msg`. */
void log_set_json(bool json);
bool log_is_json(void);
void log_write(enum log_level level, const char *fmt, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
