/* What `network` and `node --network` share. */
#pragma once

#include "cli/flags.h"
#include "machine/network.h"

// clang-format off
#define NETWORK_FLAGS                                                                              \
    {"cni-dir", "DIR", "Where the runtime reads its CNI configuration", "/etc/cni/net.d"},         \
    {"kube-bin", "DIR", "Folder with kube-proxy (default: find or install it)"}
// clang-format on

/* From NETWORK_FLAGS. It lives in scratch memory, and kube-proxy logs to `log_dir`. */
struct machine_network *network_start_from(const struct args *args, const char *name,
                                           const char *kubeconfig, const char *log_dir,
                                           bool policies_only);
