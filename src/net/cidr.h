/* IPv4 and IPv6 address ranges. */
#pragma once

#include "base/json.h"

struct cidr {
    int family; /* AF_INET or AF_INET6 */
    uint8_t bytes[16];
    unsigned bits;
};

/* "10.0.0.0/8" or "fd00::/64". A bare address is a range of one. */
bool cidr_parse(const char *text, struct cidr *cidr);
/* False also if either is malformed. */
bool cidr_contains(const char *range, const char *address);
/* Whether one of a list of ranges does. */
bool cidr_list_contains(const json_t *ranges, const char *address);
/* Of a range or an address. */
bool cidr_is_v6(const char *text);

/* Strings are in scratch memory. The part of `range` with a prefix of at least `bits` that holds
 * `around`, or with NULL its start. */
const char *cidr_narrow(const char *range, unsigned bits, const char *around);
/* The /24 or /64 around a pod's address: the part that a node is most often given. */
const char *cidr_node_range(const char *address);
/* The address at `offset` from the start of `range`; "" if that is malformed. */
const char *cidr_address(const char *range, uint64_t offset);
/* One of the range's first 65536 addresses, but not its first two or its last; "" if it has none.
 */
const char *cidr_pick(const char *range, uint64_t number);

/* Whether an address is the Internet's: not loopback, link-local, private, shared, reserved or
 * multicast, nor an IPv6 form of one that is. Mapped and tunnelled forms never are. */
bool cidr_is_public(const char *address);
