/* Asks the resolvers about names outside the zone. Like questions share one answer. */
#pragma once

#include "dns/packet.h"
#include "dns/settings.h"

enum {
    DNS_MAX_IN_FLIGHT = 256,
    DNS_MAX_WAITING = 2048,
};

struct dns_forwarder;

/* It is lent the answer, or gets NULL for a failure. */
typedef void dns_forward_done(void *arg, const ldns_pkt *answer);

/* Borrows `settings`. */
struct dns_forwarder *dns_forwarder_new(const struct dns_settings *settings);
/* Those who still wait get a failure. */
void dns_forwarder_free(struct dns_forwarder *forwarder);

/* `done` comes once, perhaps before this returns. */
void dns_forward(struct dns_forwarder *forwarder, const char *name, ldns_rr_type type,
                 bool wants_dnssec, dns_forward_done *done, void *arg);
