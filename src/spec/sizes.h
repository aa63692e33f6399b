/* Amounts of bytes that cannot be meant, as 500m, which is half a byte, or a bare 512. */
#pragma once

#include "base/json.h"

/* Takes complete settings. What is as in `before`, which may be NULL, passes: a claim may be unable
 * to grow. */
bool sizes_check(const json_t *before, const json_t *settings, struct err *err);
