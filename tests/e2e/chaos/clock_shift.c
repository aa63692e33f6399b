/* Preloaded, it moves the wall clock by as many seconds as the file $CLOCK_SHIFT has bytes. */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    const char *path = clock_id == CLOCK_REALTIME ? getenv("CLOCK_SHIFT") : NULL;
    struct stat file;

    if (!result && path && !stat(path, &file))
        tp->tv_sec += file.st_size;
    return result;
}
