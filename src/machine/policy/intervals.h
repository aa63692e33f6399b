/* Sets of addresses or of ports, as intervals in scratch memory. A zeroed set is empty. */
#pragma once

#include "base/json.h"

enum domain {
    DOMAIN_IPV4,
    DOMAIN_IPV6,
    DOMAIN_PORTS,
};

struct interval {
    __uint128_t first, last;
};

struct intervals {
    struct interval *all;
    size_t count, capacity;
};

/* An address or a range. False if it is malformed, or of the other family. */
bool interval_parse(const char *text, enum domain family, struct interval *interval);

void intervals_add(struct intervals *set, struct interval interval);
/* Each of a list of addresses or ranges that is of this family. */
void intervals_add_texts(struct intervals *set, const json_t *texts, enum domain family);
/* Adds what `holes` leave of `whole`. */
void intervals_add_except(struct intervals *set, struct interval whole, struct intervals *holes);
/* As elements of an nftables set: sorted, and with no two that touch. */
json_t *intervals_elements(struct intervals *set, enum domain domain);
