/* Flags that several verbs have: rows for their tables, and what reads or checks them. A flag that
 * was not given passes each check. */
#pragma once

#include "backup/transfer.h"
#include "cli/flags.h"
#include "tenant/options.h"

// clang-format off
#define SESSION_FLAGS                                                                              \
    {"kubeconfig", "FILE", "How to reach the host (default: as kubectl does)"},                    \
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},                  \
    {"namespace", "NS", "The tenant's namespace on the host", .letter = 'n'}
#define TIMEOUT_FLAG {"timeout", "DURATION", "How long to wait for the host", "5m"}
#define MONITORING_FLAGS                                                                           \
    {"health-listen", "ADDR:PORT", "Serves /healthz, /readyz and /metrics", "127.0.0.1:0"},        \
    {"log-level", "LEVEL", "debug, info, warn or error", "info"},                                  \
    {"log-format", "FORMAT", "text or json", "text", .choices = "text json"}
#define ETCD_FLAGS                                                                                 \
    {"etcd-cafile", "FILE", "Authority that signed etcd's certificates (default: the system's)"},  \
    {"etcd-certfile", "FILE", "Client certificate for etcd"},                                      \
    {"etcd-keyfile", "FILE", "Its key"},                                                           \
    {"etcd-prefix", "PATH", "Start of the tenant's keys (default: /sublet/HOST-NAMESPACE/NAME)"}
#define BACK_FLAG(flag) {"back", "N", "With --" flag ": before the last N restores (default: 1)"}
// clang-format on

/* `namespace_flag` names the flag with the tenant's namespace. It sends nothing. */
bool session_open(struct session *session, const struct args *args, const char *namespace_flag,
                  struct err *err);
/* From SESSION_FLAGS and TIMEOUT_FLAG. */
bool session_open_timed(struct session *session, const struct args *args, struct err *err);

/* From MONITORING_FLAGS: sets the log up, and reads the address for `monitor_new`. */
bool monitoring_apply(const struct args *args, struct address *health_listen, struct err *err);
/* From ETCD_FLAGS and --etcd-servers. */
bool etcd_flags_read(const struct args *args, struct etcd_options *options, struct err *err);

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
