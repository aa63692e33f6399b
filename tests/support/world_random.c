/* Stands in for the kernel's randomness, through the linker's --wrap, and for OpenSSL's. The hash
 * tables draw their seeds from it before `main`, so theirs are the same in every process. */
#define OPENSSL_SUPPRESS_DEPRECATED /* the successor of RAND_METHOD is a whole provider */

#include "support/world_internal.h"

#include <openssl/rand.h>
#include <sys/types.h>

/* Apart, because OpenSSL may draw more on its first use in a process. */
static uint64_t kernel_dice, openssl_dice;

ssize_t simulated_getrandom(void *bytes, size_t len, unsigned flags) __asm__("__wrap_getrandom");

static void fill(uint64_t *dice, unsigned char *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = (unsigned char)(seeded_below(dice, 1U << 31) >> 23);
}

ssize_t simulated_getrandom(void *bytes, size_t len, unsigned flags UNUSED)
{
    fill(&kernel_dice, bytes, len);
    return (ssize_t)len;
}

static int openssl_bytes(unsigned char *bytes, int len)
{
    fill(&openssl_dice, bytes, len);
    return 1;
}

__attribute__((constructor)) static void stand_in_for_openssl(void)
{
    static const RAND_METHOD method = {.bytes = openssl_bytes, .pseudorand = openssl_bytes};

    RAND_set_rand_method(&method);
}

void world_random_reset(uint64_t seed)
{
    kernel_dice = seed ^ UINT64_C(0x6b65726e656c);
    openssl_dice = seed ^ UINT64_C(0x6f70656e73736c);
}
