/* IPv4 and IPv6 address ranges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cidr {
    int family; /* AF_INET or AF_INET6 */
    uint8_t bytes[16];
    unsigned bits;
};

/* "10.0.0.0/8" or "fd00::/64". A bare address is a range of one. */
bool cidr_parse(const char *text, struct cidr *cidr);
/* False also if either is malformed. */
bool cidr_contains(const char *range, const char *address);
