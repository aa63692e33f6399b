#include "proc/tunables.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

void tunables_apply(char *const *argv)
{
    /* glibc hides the variable from a privileged program, which would then restart for ever. */
    if (!getenv("GLIBC_TUNABLES") && !getauxval(AT_SECURE)) {
        /* Each freed block in malloc's thread cache pins a page, which `malloc_trim` cannot free.
         */
        setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
        /* libcurl loads GnuTLS for LDAP and RTMP, which sublet never speaks. */
        setenv("GNUTLS_NO_IMPLICIT_INIT", "1", 1);
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number
        execv((const char *)getauxval(AT_EXECFN), argv);
    }
    /* A child may need GnuTLS. */
    unsetenv("GNUTLS_NO_IMPLICIT_INIT");
}

void tunables_raise_file_limit(void)
{
    struct rlimit files;

    if (!getrlimit(RLIMIT_NOFILE, &files)) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}
