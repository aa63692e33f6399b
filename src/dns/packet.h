/* DNS messages, through ldns. Names as text are in lower case, have no final dot, and are in
 * scratch memory. */
#pragma once

#include "base/jsonscan.h"

#include <ldns/ldns.h>

enum {
    DNS_HEADER_SIZE = 12,
    DNS_PLAIN_UDP_SIZE = 512,
    DNS_EDNS_SIZE = 1232, /* fits any path without fragments */
    DNS_MAX_SIZE = 65535,
};

#define AUTO_PACKET __attribute__((cleanup(dns_packet_release)))
void dns_packet_release(ldns_pkt **packet);

/* NULL if malformed. */
ldns_pkt *dns_packet_parse(struct span bytes);
/* In scratch memory. */
struct span dns_packet_bytes(const ldns_pkt *packet);
/* Likewise, after dropping records until it fits, and setting TC if answers went. */
struct span dns_packet_fit(ldns_pkt *packet, size_t limit);
/* The only question, or NULL. */
const ldns_rr *dns_packet_question(const ldns_pkt *packet);
/* Steps through the answers, the authorities and the additional records; NULL at the end. */
ldns_rr *dns_packet_record(const ldns_pkt *packet, size_t index);

const char *dns_name_text(const ldns_rdf *name);
bool dns_name_is_within(const char *name, const char *zone);
/* The range that a name under in-addr.arpa or ip6.arpa stands for: "10.0.0.0/8", or a bare address
 * if the name is complete. NULL for any other name. */
const char *dns_name_to_range(const char *name);
