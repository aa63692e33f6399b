#include "dns/memo.h"

#include "base/arena.h"

#include <string.h>

enum {
    SOA_MINIMUM_FIELD = 6
};

/* They leave in the order that they came, since none lives long. */
struct memo_entry {
    struct memo_entry *next;
    int64_t stored_at, expires_at;
    size_t len, size;
    char *key;
    char bytes[];
};

static void drop_oldest(struct dns_memo *memo)
{
    struct memo_entry *entry = memo->oldest;

    if (map_get(&memo->entries, entry->key) == entry)
        map_remove(&memo->entries, entry->key);
    memo->oldest = entry->next;
    memo->bytes -= entry->size;
    free(entry->key);
    free(entry);
}

void dns_memo_clear(struct dns_memo *memo)
{
    while (memo->oldest)
        drop_oldest(memo);
    map_clear(&memo->entries, NULL);
    timer_stop(&memo->sweep);
}

static void on_idle(void *memo)
{
    dns_memo_clear(memo);
}

/* In seconds. A denial without an SOA record says nothing of how long it holds. */
static uint32_t cap_lifetimes(ldns_pkt *answer)
{
    uint32_t shortest = DNS_MEMO_SECONDS;
    bool is_dated = ldns_pkt_ancount(answer) > 0;
    ldns_rr *record;

    for (size_t i = 0; (record = dns_packet_record(answer, i)); i++) {
        uint32_t ttl = ldns_rr_ttl(record);
        const ldns_rdf *minimum = ldns_rr_get_type(record) == LDNS_RR_TYPE_SOA
                                      ? ldns_rr_rdf(record, SOA_MINIMUM_FIELD)
                                      : NULL;

        if (minimum && ldns_rdf2native_int32(minimum) < ttl)
            ttl = ldns_rdf2native_int32(minimum);
        ldns_rr_set_ttl(record, ttl < DNS_MEMO_SECONDS ? ttl : DNS_MEMO_SECONDS);
        shortest = ttl < shortest ? ttl : shortest;
        is_dated |= minimum != NULL;
    }
    return is_dated ? shortest : 0;
}

void dns_memo_put(struct dns_memo *memo, const char *key, ldns_pkt *answer, int64_t now)
{
    uint32_t seconds = cap_lifetimes(answer);
    struct span bytes = seconds ? dns_packet_bytes(answer) : (struct span){0};

    if (!bytes.len)
        return;

    struct memo_entry *entry = xmalloc(sizeof *entry + bytes.len);
    *entry = (struct memo_entry){
        .stored_at = now,
        .expires_at = now + seconds * SECOND,
        .len = bytes.len,
        .size = sizeof *entry + bytes.len + sizeof(struct map_entry) + 2 * strlen(key),
        .key = xstrdup(key),
    };
    memcpy(entry->bytes, bytes.start, bytes.len);
    while (memo->oldest &&
           (memo->oldest->expires_at <= now || memo->bytes + entry->size > DNS_MEMO_BYTES))
        drop_oldest(memo);
    *(memo->oldest ? &memo->newest->next : &memo->oldest) = entry;
    memo->newest = entry;
    memo->bytes += entry->size;
    map_put(&memo->entries, key, entry);
    memo->sweep.fire = on_idle;
    memo->sweep.arg = memo;
    timer_start(&memo->sweep, DNS_MEMO_SECONDS * SECOND);
}

ldns_pkt *dns_memo_get(const struct dns_memo *memo, const char *key, int64_t now)
{
    const struct memo_entry *entry = map_get(&memo->entries, key);
    ldns_rr *record;

    if (!entry || entry->expires_at <= now)
        return NULL;

    ldns_pkt *answer = dns_packet_parse((struct span){entry->bytes, entry->len});
    for (size_t i = 0; answer && (record = dns_packet_record(answer, i)); i++)
        ldns_rr_set_ttl(record,
                        ldns_rr_ttl(record) - (uint32_t)((now - entry->stored_at) / SECOND));
    return answer;
}
