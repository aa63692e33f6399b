/* The flags that every long-running verb has. */
#pragma once

#include "cli/flags.h"
#include "net/address.h"

/* Rows for a table of flags. */
// clang-format off
#define MONITORING_FLAGS                                                                           \
    {"health-listen", "ADDR:PORT", "Serves /healthz, /readyz and /metrics", "127.0.0.1:0"},        \
    {"log-level", "LEVEL", "debug, info, warn or error", "info"},                                  \
    {"log-format", "FORMAT", "text or json", "text", .choices = "text json"}
// clang-format on

/* Sets the log up, and reads the address for `monitor_new`. */
bool monitoring_apply(const struct args *args, struct address *health_listen, struct err *err);
