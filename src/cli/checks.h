/* Checks of flags that several verbs have. A flag that was not given passes. */
#pragma once

#include "backup/transfer.h"
#include "cli/flags.h"

// clang-format off
#define BACK_FLAG(flag) {"back", "N", "With --" flag ": before the last N restores (default: 1)"}
// clang-format on

/* --name and --host-namespace. */
bool check_tenant_names(const struct args *args, struct err *err);
/* For a verb with two forms: refuses each of the space-separated `flags`, which need `form`. */
bool check_absent(const struct args *args, const char *flags, const char *form, struct err *err);
bool check_etcd_servers(const struct args *args, struct err *err);
/* --kube-version and --kube-bin. */
bool check_kube_version(const struct args *args, struct err *err);
/* --name, or else the machine's, as a kubelet has it; NULL if no Node can have that. */
const char *check_node_name(const struct args *args, struct err *err);
/* From --before-upgrade, the flag named `before_restore`, and BACK_FLAG. */
bool check_kept_snapshot(const struct args *args, const char *before_restore,
                         struct kept_snapshot *kept, struct err *err);
