/* The Services that sublet itself answers, the API and DNS, and their endpoints. Results are in
 * scratch memory. */
#pragma once

#include "base/json.h"

#define API_SERVICE "default/kubernetes"

enum {
    API_SERVICE_PORT = 443,
    DNS_SERVICE_PORT = 53
};

/* Arrays of ports, in the form that Services and both kinds of endpoints share. */
json_t *own_api_ports(int number);
json_t *own_dns_ports(int number);
/* One of them, in the form of a NetworkPolicy. */
json_t *own_policy_port(const char *protocol, int number);

/* `ip` may be NULL, and `target_port` 0 while it is not known. */
json_t *own_api_service(const char *ip, int target_port);
json_t *own_dns_service(const char *ip, int target_port);

/* Programs read either form, so sublet keeps both. `addresses` are strings of one family. */
json_t *own_endpoints(const char *key, const json_t *addresses, json_t *ports);
/* Fills `slice`, which has its Service's name, and returns it. */
json_t *own_slice(json_t *slice, const json_t *addresses, json_t *ports);
