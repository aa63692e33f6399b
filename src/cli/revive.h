/* `restore` for a tenant that runs as a pod. */
#pragma once

#include "cli/flags.h"

/* A NULL `file` means the tenant's own snapshot from before its last upgrade. */
bool revive_tenant(const struct args *args, const char *file, struct err *err);
