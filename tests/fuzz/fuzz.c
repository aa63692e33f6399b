#include "fuzz/fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_fail(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: it does not hold that %s\n", file, line, condition);
    abort();
}

const char *fuzz_file(const uint8_t *bytes, size_t len)
{
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(!ftruncate(fd, 0) && pwrite(fd, bytes, len, 0) == (ssize_t)len);
    return scratch_printf("/proc/self/fd/%d", fd);
}
