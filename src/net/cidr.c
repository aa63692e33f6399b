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

const char *cidr_narrow(const char *range, unsigned bits, const char *around)
{
    struct cidr whole, part;

    if (!cidr_parse(range, &whole) || !cidr_parse(around ? around : range, &part))
        return range;
    part.bits = whole.bits > bits ? whole.bits : bits;
    return scratch_printf("%s/%u", address_at(part, 0), part.bits);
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
