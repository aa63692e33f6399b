#include "machine/policy/intervals.h"

#include "net/cidr.h"

#include <arpa/inet.h>
#include <string.h>

static unsigned bytes_of(enum domain family)
{
    return family == DOMAIN_IPV6 ? 16 : 4;
}

bool interval_parse(const char *text, enum domain family, struct interval *interval)
{
    struct cidr range;
    __uint128_t number = 0, free_bits = 0;

    if (!cidr_parse(text, &range) || (range.family == AF_INET6) != (family == DOMAIN_IPV6))
        return false;
    for (unsigned i = 0; i < bytes_of(family); i++)
        number = number << 8 | range.bytes[i];
    for (unsigned bit = range.bits; bit < 8 * bytes_of(family); bit++)
        free_bits = free_bits << 1 | 1;
    *interval = (struct interval){number & ~free_bits, number | free_bits};
    return true;
}

void intervals_add(struct intervals *set, struct interval interval)
{
    if (set->count == set->capacity) {
        const struct interval *old = set->all;

        set->capacity = 2 * set->capacity + 4;
        set->all = scratch_alloc(set->capacity * sizeof *old);
        if (old)
            memcpy(set->all, old, set->count * sizeof *old);
    }
    set->all[set->count++] = interval;
}

void intervals_add_texts(struct intervals *set, const json_t *texts, enum domain family)
{
    struct interval interval;

    JS_EACH (text, texts)
        if (interval_parse(js_str(text, ""), family, &interval))
            intervals_add(set, interval);
}

static int by_first(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;

    return (a->first > b->first) - (a->first < b->first);
}

static void merge(struct intervals *set)
{
    if (!set->count)
        return;
    qsort(set->all, set->count, sizeof *set->all, by_first);

    struct interval *kept = set->all;
    for (const struct interval *next = kept + 1; next < set->all + set->count; next++) {
        if (next->first > kept->last && next->first - kept->last > 1)
            *++kept = *next;
        else if (next->last > kept->last)
            kept->last = next->last;
    }
    set->count = (size_t)(kept - set->all) + 1;
}

void intervals_add_except(struct intervals *set, struct interval whole, struct intervals *holes)
{
    merge(holes);
    for (size_t i = 0; i < holes->count && holes->all[i].first <= whole.last; i++) {
        struct interval hole = holes->all[i];

        if (hole.first > whole.first)
            intervals_add(set, (struct interval){whole.first, hole.first - 1});
        if (hole.last >= whole.last)
            return;
        if (hole.last >= whole.first)
            whole.first = hole.last + 1;
    }
    intervals_add(set, whole);
}

static json_t *value_of(__uint128_t number, enum domain domain)
{
    uint8_t bytes[16];
    char text[INET6_ADDRSTRLEN];

    if (domain == DOMAIN_PORTS)
        return json_integer((json_int_t)number);
    for (unsigned i = bytes_of(domain); i-- > 0; number >>= 8)
        bytes[i] = (uint8_t)number;
    return js_string(
        inet_ntop(domain == DOMAIN_IPV6 ? AF_INET6 : AF_INET, bytes, text, sizeof text));
}

json_t *intervals_elements(struct intervals *set, enum domain domain)
{
    json_t *elements = json_array();

    merge(set);
    for (size_t i = 0; i < set->count; i++) {
        json_t *element = value_of(set->all[i].first, domain);

        if (set->all[i].last != set->all[i].first)
            element = json_pack("{s[oo]}", "range", element, value_of(set->all[i].last, domain));
        json_array_append(elements, element);
    }
    return elements;
}
