/* Answers from outside, kept for a short time and up to a fixed size. A zeroed one is empty, and
 * an empty one holds no memory and no timer. */
#pragma once

#include "base/map.h"
#include "dns/packet.h"
#include "net/loop.h"

enum {
    DNS_MEMO_BYTES = 512 * 1024,
    DNS_MEMO_SECONDS = 30,
};

struct dns_memo {
    struct map entries;
    struct memo_entry *oldest, *newest;
    size_t bytes;
    struct timer sweep;
};

/* Cuts the lifetimes in `answer` to the memo's own, and keeps a copy if they allow it. */
void dns_memo_put(struct dns_memo *memo, const char *key, ldns_pkt *answer, int64_t now);
/* A copy for the caller to free, with its lifetimes counted down; or NULL. */
ldns_pkt *dns_memo_get(const struct dns_memo *memo, const char *key, int64_t now);
void dns_memo_clear(struct dns_memo *memo);
