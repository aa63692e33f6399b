#include "support/folder.h"

#include "base/file.h"
#include "support/expect.h"

#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/sublet-test-XXXXXX";

int folder_setup(void **state UNUSED)
{
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *position UNUSED)
{
    return remove(path);
}

int folder_teardown(void **state UNUSED)
{
    return nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *folder_write(const char *path, const char *text)
{
    struct err err;

    assert_true(file_make_dirs(dirname(scratch_strdup(path)), 0700, &err));

    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

const char *folder_path(const char *path)
{
    return scratch_printf("%s/%s", folder, path);
}

const char *folder_read(const char *path)
{
    AUTO_BUF struct buf text = {0};
    struct err err;

    return scratch_strdup(file_read(path, 4096, &text, &err) ? buf_str(&text) : err.text);
}
