/* The programs that the embedded host runs. */
#pragma once

#include "base/err.h"

/* In scratch memory. */
struct host_needs {
    const char *cni_plugins; /* a folder */
    const char *busybox;     /* linked statically */
};

/* Installs what is missing, where apt-get is at hand. */
bool host_needs_meet(struct host_needs *needs, struct err *err);
/* The Debian packages that would provide what is missing, separated by spaces; or "". */
const char *host_needs_missing(struct host_needs *needs);
