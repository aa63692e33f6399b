/* What sublet must be allowed to do in a tenant's host namespace. */
#pragma once

#include <stddef.h>

struct right {
    const char *group; /* "" is the core group */
    const char *version;
    const char *resource; /* "pods", or "pods/status" */
    const char *verbs;    /* space-separated */
};

extern const struct right host_rights[];
extern const size_t host_rights_count;
