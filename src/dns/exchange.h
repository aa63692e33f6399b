/* One question to one resolver: over UDP from a fresh port and with a random id, and again over TCP
 * if the answer was cut short. Whatever does not match the question is ignored. */
#pragma once

#include "dns/packet.h"
#include "net/address.h"

#include <event2/buffer.h>

struct dns_exchange;

/* Borrows `query`, whose id it sets. `done` comes once, never from inside this call, and after the
 * exchange has been freed. It is lent the answer, or gets NULL. */
struct dns_exchange *dns_exchange_start(const struct address *resolver, ldns_pkt *query,
                                        void (*done)(void *arg, ldns_pkt *answer), void *arg);
void dns_exchange_cancel(struct dns_exchange *exchange);

/* Over TCP a message follows its length. The first takes a whole one into scratch memory. */
bool dns_stream_take(struct evbuffer *input, struct span *message);
void dns_stream_put(struct evbuffer *output, struct span message);
