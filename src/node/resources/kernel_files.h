/* The small text files of /proc, /sys and /etc. What is returned is in scratch memory. */
#pragma once

#include <stdint.h>

/* "" if it cannot be read. */
const char *kernel_text(const char *path);
/* The rest of the first line that starts so, or "". */
const char *kernel_line(const char *text, const char *start);
/* The number that `text` starts with, or 0. */
int64_t kernel_number(const char *text);
