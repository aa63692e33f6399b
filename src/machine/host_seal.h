#pragma once

#include "machine/host.h"

/* For the first process of a new PID namespace: gives it the host's other namespaces and fills
 * them. The network has one address and no way out. The machine's files stay in sight, but for
 * /run, /var/log and /var/lib/cni, where runtimes write whatever they are told. */
bool host_seal(const struct host *host, struct err *err);
