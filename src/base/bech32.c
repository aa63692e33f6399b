#include "base/bech32.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum {
    DIGIT_BITS = 5,
    CHECKSUM_DIGITS = 6,
};

static uint32_t add_to_checksum(uint32_t sum, uint32_t digit)
{
    static const uint32_t generator[] = {0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd,
                                         0x2a1462b3};
    uint32_t next = (sum & 0x1ffffff) << DIGIT_BITS ^ digit;

    for (size_t i = 0; i < COUNT(generator); i++)
        if (sum >> (25 + i) & 1)
            next ^= generator[i];
    return next;
}

static uint32_t checksum_of_prefix(const char *prefix)
{
    uint32_t sum = 1;

    for (const char *c = prefix; *c; c++)
        sum = add_to_checksum(sum, (uint32_t)*c >> DIGIT_BITS);
    sum = add_to_checksum(sum, 0);
    for (const char *c = prefix; *c; c++)
        sum = add_to_checksum(sum, (uint32_t)*c & 31);
    return sum;
}

bool bech32_decode(const char *text, const char *prefix, uint8_t *bytes, size_t len)
{
    const char *alphabet = isupper((unsigned char)*prefix) ? "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"
                                                           : "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
    size_t start = strlen(prefix) + 1, digits = (len * 8 + DIGIT_BITS - 1) / DIGIT_BITS;
    uint32_t sum = checksum_of_prefix(text_lower(prefix)), pending = 0, pending_bits = 0;

    if (!text_starts(text, prefix) || strlen(text) != start + digits + CHECKSUM_DIGITS ||
        text[start - 1] != '1')
        return false;
    for (size_t i = 0; text[start + i]; i++) {
        const char *found = strchr(alphabet, text[start + i]);

        if (!found)
            return false;
        sum = add_to_checksum(sum, (uint32_t)(found - alphabet));
        if (i >= digits)
            continue;
        pending = pending << DIGIT_BITS | (uint32_t)(found - alphabet);
        pending_bits += DIGIT_BITS;
        if (pending_bits >= 8) {
            pending_bits -= 8;
            *bytes++ = (uint8_t)(pending >> pending_bits);
            pending &= (1U << pending_bits) - 1;
        }
    }
    return sum == 1 && !pending;
}
