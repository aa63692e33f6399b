/* DNS's metrics. A secondary hands its counts to the primary, so that a tenant has one port to
 * scrape. */
#pragma once

#include "base/json.h"

enum dns_counter {
    DNS_ANSWERS,
    DNS_FORWARDED,
    DNS_DROPPED,
};

void dns_count(enum dns_counter counter, const char *label);

/* From now on counts are kept for `dns_counters_take`, and each calls `notify`. NULL ends that. */
void dns_counters_divert(void (*notify)(void *arg), void *arg);
/* What was counted since the last call. */
json_t *dns_counters_take(void);
void dns_counters_add(const json_t *taken);
