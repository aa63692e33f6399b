/* The place of a snapshot on a command line, and the flags that go with it. */
#pragma once

#include "backup/location.h"
#include "cli/flags.h"

// clang-format off
#define S3_SECRET_FLAG                                                                             \
    {"s3-secret", "[NS/]NAME", "Host Secret with the bucket's AWS_* keys (default: the environment)"}
// clang-format on

/* Checks `name`, and for a URL finds the credentials, by S3_SECRET_FLAG, SESSION_FLAGS and
 * TIMEOUT_FLAG. */
bool location_flags_read(const struct args *args, const char *name, struct location *location,
                         struct err *err);
