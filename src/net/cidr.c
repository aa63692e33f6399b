#include "net/cidr.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <string.h>

bool cidr_parse(const char *text, struct cidr *cidr)
{
    const char *slash = strchrnul(text, '/');
    int family = strchr(text, ':') ? AF_INET6 : AF_INET;
    int64_t width = family == AF_INET6 ? 128 : 32, bits = width;

    if (*slash && (!text_to_int(slash + 1, &bits) || bits < 0 || bits > width))
        return false;
    *cidr = (struct cidr){.family = family, .bits = (unsigned)bits};
    return inet_pton(family, scratch_strndup(text, slash - text), cidr->bytes) == 1;
}

bool cidr_contains(const char *range, const char *address)
{
    struct cidr outer, inner;

    if (!cidr_parse(range, &outer) || !cidr_parse(address, &inner) ||
        outer.family != inner.family || inner.bits < outer.bits)
        return false;
    for (unsigned bit = 0; bit < outer.bits; bit++)
        if ((outer.bytes[bit / 8] ^ inner.bytes[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

bool cidr_list_contains(const json_t *ranges, const char *address)
{
    JS_EACH (range, ranges)
        if (cidr_contains(js_str(range, ""), address))
            return true;
    return false;
}

bool cidr_is_v6(const char *text)
{
    return strchr(text, ':') != NULL;
}

static unsigned width_of(const struct cidr *cidr)
{
    return cidr->family == AF_INET6 ? 128 : 32;
}

/* The address at `offset` in the range. */
static const char *address_at(struct cidr cidr, uint64_t offset)
{
    char *text = scratch_alloc(INET6_ADDRSTRLEN);

    for (unsigned bit = width_of(&cidr); bit-- > cidr.bits; offset >>= 1) {
        uint8_t mask = 0x80 >> bit % 8;

        cidr.bytes[bit / 8] = (cidr.bytes[bit / 8] & ~mask) | (offset & 1 ? mask : 0);
    }
    return inet_ntop(cidr.family, cidr.bytes, text, INET6_ADDRSTRLEN);
}

const char *cidr_address(const char *range, uint64_t offset)
{
    struct cidr cidr;

    return cidr_parse(range, &cidr) ? address_at(cidr, offset) : "";
}

const char *cidr_narrow(const char *range, unsigned bits, const char *around)
{
    struct cidr whole, part;

    if (!cidr_parse(range, &whole) || !cidr_parse(around ? around : range, &part))
        return range;
    part.bits = whole.bits > bits ? whole.bits : bits;
    return scratch_printf("%s/%u", address_at(part, 0), part.bits);
}

const char *cidr_node_range(const char *address)
{
    return cidr_narrow(cidr_is_v6(address) ? "::/64" : "0.0.0.0/24", 0, address);
}

const char *cidr_pick(const char *range, uint64_t number)
{
    struct cidr cidr;

    if (!cidr_parse(range, &cidr) || width_of(&cidr) - cidr.bits < 2)
        return "";

    unsigned free_bits = width_of(&cidr) - cidr.bits;
    uint64_t size = UINT64_C(1) << (free_bits < 16 ? free_bits : 16);
    return address_at(cidr, 2 + number % (size - 3));
}

static bool is_in_any(const char *ranges, const char *address)
{
    for (const char *range; (range = text_next(&ranges, ' '));)
        if (cidr_contains(range, address))
            return true;
    return false;
}

bool cidr_is_public(const char *address)
{
    /* IANA's special-purpose ranges, and the address at which Azure's machines find their host. */
    static const char special[] =
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16 169.254.0.0/16 "
        "172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 "
        "198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    struct cidr parsed;

    /* NAT64 is how a machine with only IPv6 reaches the rest. */
    if (cidr_contains("64:ff9b::/96", address) && cidr_parse(address, &parsed))
        address =
            inet_ntop(AF_INET, parsed.bytes + 12, scratch_alloc(INET_ADDRSTRLEN), INET_ADDRSTRLEN);
    return is_in_any("0.0.0.0/0 2000::/3", address) && !is_in_any(special, address);
}
