/* How long a client waits, and how much it reads. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct kube_limits {
    int64_t silence;        /* with calls open, before the server is probed */
    int64_t probe_timeout;  /* after which its connections count as dead */
    int64_t plugin_timeout; /* for one run of an exec plugin */
    size_t reply_bytes, line_bytes;
};
