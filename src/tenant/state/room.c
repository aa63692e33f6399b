#include "tenant/state/room.h"

#include "base/int.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    MIB = 1 << 20,
    /* Above the level at which the store refuses writes, since an API server writes as it starts.
     */
    RESERVE = 32 * MIB,
};

bool room_check(const char *folder, struct room_need need, struct err *err)
{
    struct statvfs disk;

    if (statvfs(folder, &disk) || !disk.f_blocks)
        return true;

    int64_t available = (int64_t)(disk.f_bavail * disk.f_frsize);
    int64_t reserve = int_min(RESERVE, (int64_t)(disk.f_blocks * disk.f_frsize / 3));
    int64_t needed = need.peak + int_max(reserve - need.freed, 0);
    return available >= needed ||
           err_set(err, ERR_FAILED,
                   ROOM_LACKING " for %s, which needs %" PRId64 " MiB free in %s and has %" PRId64
                                "; nothing was changed; free some, or grow the volume",
                   need.purpose, (needed + MIB - 1) / MIB, folder, available / MIB);
}

int64_t room_taken_by(const char *file)
{
    struct stat status;

    return stat(file, &status) ? 0 : status.st_size;
}
