#pragma once

#include "base/err.h"

#include <stdatomic.h>

/* Saves `url` as `path`, and fails unless it matches the checksum at `url`.sha256. On a terminal it
 * shows a progress bar. It waits: keep it off the loop. */
bool download_verified(const char *url, const char *path, const atomic_bool *cancelled,
                       struct err *err);
