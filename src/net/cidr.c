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
