/* Checks of flags that several verbs have. A flag that was not given passes. */
#pragma once

#include "cli/flags.h"

/* --name and --host-namespace. */
bool check_tenant_names(const struct args *args, struct err *err);
/* For a verb with two forms: refuses each of the space-separated `flags`, which need `form`. */
bool check_absent(const struct args *args, const char *flags, const char *form, struct err *err);
bool check_etcd_servers(const struct args *args, struct err *err);
