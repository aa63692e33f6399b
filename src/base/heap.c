#include "base/heap.h"

#include "base/alloc.h"
#include "base/thread.h"

#include <malloc.h>

/* What glibc keeps aside for each thread. */
enum {
    CACHED_SIZES = 64,
    CACHED_OF_A_SIZE = 7,
    SMALLEST_CACHED = 24,
    SIZE_STEP = 16,
    CACHED = CACHED_SIZES * CACHED_OF_A_SIZE,
};

/* libcurl loads GnuTLS for LDAP and RTMP, which sublet never speaks. This is GnuTLS's own switch
 * against setting itself up, which takes 100 KiB. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int _gnutls_global_init_skip(void);
int _gnutls_global_init_skip(void)
{
    return 1;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

void heap_setup(void)
{
    /* A thread's own arena is never trimmed at its top. */
    mallopt(M_ARENA_MAX, 1);
}

static void *free_all(void *blocks)
{
    for (size_t i = 0; i < CACHED; i++)
        free(((void **)blocks)[i]);
    return NULL;
}

/* Each cached block pins a page, and only a thread's end empties its cache. So this thread takes
 * its cached blocks out, and another frees them and ends. */
static void empty_thread_cache(void)
{
    void *blocks[CACHED];
    pthread_t thread;

    for (size_t i = 0; i < CACHED; i++)
        blocks[i] = xmalloc(SMALLEST_CACHED + i / CACHED_OF_A_SIZE * SIZE_STEP);
    if (thread_start(&thread, free_all, (void *)blocks))
        free_all((void *)blocks);
    else
        pthread_join(thread, NULL);
}

void heap_release(void)
{
    empty_thread_cache();
    malloc_trim(0);
}
