/* The search domains that a kubelet would add to a pod's, after those of the cluster. */
#pragma once

#include "dns/settings.h"

/* `dns.searches`, or else those of `resolv_conf` that DNS can answer for. In scratch memory. */
json_t *dns_searches(const struct dns_settings *settings, const json_t *config,
                     const char *resolv_conf);
