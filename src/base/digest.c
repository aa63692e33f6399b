#include "base/digest.h"

#include "base/buf.h"
#include "base/text.h"

#include <assert.h>
#include <errno.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <string.h>
#include <sys/random.h>

/* Looking it up for each use costs more than hashing a name. */
static EVP_MD *sha256;

static void find_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

static void hash_parts(unsigned char sum[SHA256_DIGEST_LENGTH], const char *first, va_list rest)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    AUTO_BUF struct buf joined = {0};

    for (const char *part = first; part; part = va_arg(rest, const char *))
        buf_add(&joined, part, strlen(part) + 1);
    pthread_once(&once, find_sha256);
    if (!EVP_Digest(buf_str(&joined), joined.len, sum, NULL, sha256, NULL))
        abort();
}

uint64_t digest_number(const char *first, ...)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    uint64_t number = 0;
    va_list rest;

    va_start(rest, first);
    hash_parts(sum, first, rest);
    va_end(rest);
    for (size_t i = 0; i < sizeof number; i++)
        number = number << 8 | sum[i];
    return number;
}

const char *digest_text(size_t len, const char *first, ...)
{
    unsigned char sum[SHA256_DIGEST_LENGTH + 1] = {0};
    char *text = scratch_alloc(len + 1);
    va_list rest;

    assert(len * 5 <= (size_t)SHA256_DIGEST_LENGTH * 8);
    va_start(rest, first);
    hash_parts(sum, first, rest);
    va_end(rest);
    for (size_t i = 0, bit = 0; i < len; i++, bit += 5) {
        unsigned window = (unsigned)sum[bit / 8] << 8 | sum[bit / 8 + 1];
        text[i] = "abcdefghijklmnopqrstuvwxyz234567"[window >> (11 - bit % 8) & 31];
    }
    return text;
}

const char *digest_sha256(const char *text)
{
    AUTO_BUF struct buf hex = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)text, strlen(text), digest);
    for (size_t i = 0; i < sizeof digest; i++)
        buf_printf(&hex, "%02x", digest[i]);
    return buf_scratch(&hex);
}

void random_bytes(void *bytes, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t got = getrandom((char *)bytes + done, len - done, 0);

        if (got > 0)
            done += got;
        else if (errno != EINTR)
            abort();
    }
}

uint64_t random_below(uint64_t bound)
{
    uint64_t value = 0;

    random_bytes(&value, sizeof value);
    return value % bound;
}

const char *random_uuid(void)
{
    char *uuid = scratch_strdup("xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx");
    unsigned char bytes[32], *next = bytes;

    random_bytes(bytes, sizeof bytes);
    for (char *digit = uuid; (digit = strchr(digit, 'x'));)
        *digit = "0123456789abcdef"[*next++ % 16];
    return uuid;
}
