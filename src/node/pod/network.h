/* A pod's host name, hosts file and resolver settings. */
#pragma once

#include "node/node.h"

/* "" for one on the machine's network; NULL if it is too long. */
const char *pod_network_hostname(const struct node *node, const json_t *pod, struct err *err);
/* {servers, searches, options}. */
json_t *pod_network_dns(const struct node *node, const json_t *pod);
/* The same, from the text of the machine's resolv.conf. */
json_t *pod_network_dns_from(const struct node_options *options, const json_t *pod,
                             const char *resolv_conf);
const char *pod_network_hosts(const struct node_options *options, const json_t *pod,
                              const json_t *pod_ips, const char *machine_hosts);
