/* The flags that say how to use etcd, beside --etcd-servers. */
#pragma once

#include "cli/flags.h"
#include "tenant/options.h"

/* Rows for a table of flags. */
// clang-format off
#define ETCD_FLAGS                                                                                 \
    {"etcd-cafile", "FILE", "Authority that signed etcd's certificates (default: the system's)"},  \
    {"etcd-certfile", "FILE", "Client certificate for etcd"},                                      \
    {"etcd-keyfile", "FILE", "Its key"},                                                           \
    {"etcd-prefix", "PATH", "Start of the tenant's keys (default: /sublet/HOST-NAMESPACE/NAME)"}
// clang-format on

bool etcd_flags_read(const struct args *args, struct etcd_options *options, struct err *err);
