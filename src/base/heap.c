#include "base/heap.h"

#include <malloc.h>

void heap_setup(void)
{
    /* A thread's own arena is never trimmed at its top. */
    mallopt(M_ARENA_MAX, 1);
}

void heap_release(void)
{
    malloc_trim(0);
}
