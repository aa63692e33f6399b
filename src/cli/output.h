/* Results on stdout. */
#pragma once

#include "base/json.h"

void output_print(const char *format, const json_t *value);
/* A list of rows, each a list of strings. An empty one shows as "-". */
void output_table(const json_t *rows);
/* Such as "45s", "12m", "5h" or "3d". */
const char *output_age(int64_t duration);
