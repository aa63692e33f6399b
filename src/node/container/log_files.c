#include "node/container/log_files.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char *folder_of(const char *path)
{
    return dirname(scratch_strdup(path));
}

json_t *log_files_list(const char *path)
{
    const char **names = file_list(folder_of(path), &(struct err){0});
    const char *prefix = scratch_printf("%s.", basename(scratch_strdup(path)));
    json_t *paths = json_array();

    /* Upstream's kubelet, which may have run here before, compresses old parts. */
    for (; names && *names; names++)
        if (text_starts(*names, prefix) && !text_ends(*names, ".gz") && !text_ends(*names, ".tmp"))
            js_add_str(paths, scratch_printf("%s/%s", folder_of(path), *names));
    if (!access(path, F_OK))
        js_add_str(paths, path);
    return paths;
}

bool log_files_rotate(const char *path, int64_t max_bytes, int64_t max_files, int64_t now)
{
    struct stat status;
    struct tm time;
    char stamp[32];

    if (stat(path, &status))
        return errno == ENOENT;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){now / SECOND}, &time));
    if (status.st_size < max_bytes ||
        renameat2(AT_FDCWD, path, AT_FDCWD, scratch_printf("%s.%s", path, stamp), RENAME_NOREPLACE))
        return false;

    const json_t *parts = log_files_list(path);
    JS_EACH (part, parts)
        if ((int64_t)(json_array_size(parts) - part_index) >= max_files)
            unlink(js_str(part, ""));
    return true;
}
