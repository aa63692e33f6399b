#include "tenant/kit.h"

#include "base/file.h"
#include "contract/pod_contract.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static bool runs_from_kit(void)
{
    Dl_info loader;

    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number
    return dladdr((void *)getauxval(AT_BASE), &loader) &&
           text_starts(loader.dli_fname, POD_KIT "/");
}

void kit_use(void)
{
    if (!runs_from_kit())
        return;
    setenv("SSL_CERT_FILE", POD_KIT "/ca-certificates.crt", 0);
    setenv("TZDIR", POD_KIT "/zoneinfo", 0);
    /* The image's own might name providers that were built for another OpenSSL. */
    setenv("OPENSSL_CONF", "/dev/null", 0);
}

static bool copy_file(const char *from, const char *to, const struct stat *about)
{
    AUTO_FD int in = open(from, O_RDONLY | O_CLOEXEC);
    int out = in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, about->st_mode);
    ssize_t sent = -1;

    while (out >= 0 && (sent = sendfile(out, in, NULL, INT_MAX)) > 0)
        continue;
    return out >= 0 && !close(out) && !sent;
}

static bool copy_link(const char *from, const char *to)
{
    char target[PATH_MAX] = {0};

    return readlink(from, target, sizeof target - 1) > 0 && !symlink(target, to);
}

static bool copy_folder(const char *from, const char *to, struct err *err);

static bool copy_entry(const char *from, const char *to, struct err *err)
{
    struct stat about;

    if (lstat(from, &about))
        return err_errno(err, "read %s", from);
    if (S_ISDIR(about.st_mode))
        return copy_folder(from, to, err);
    return ((!unlink(to) || errno == ENOENT) &&
            (S_ISLNK(about.st_mode) ? copy_link(from, to) : copy_file(from, to, &about))) ||
           err_errno(err, "write %s", to);
}

static bool copy_folder(const char *from, const char *to, struct err *err)
{
    SCRATCH;
    const char **names = file_list(from, err);

    if (!names || !file_make_dirs(to, 0755, err))
        return false;
    for (; *names; names++)
        if (!copy_entry(scratch_printf("%s/%s", from, *names), scratch_printf("%s/%s", to, *names),
                        err))
            return false;
    return true;
}

bool kit_install(const char *folder, struct err *err)
{
    char real[PATH_MAX];

    if (!runs_from_kit())
        return err_set(err, ERR_INVALID,
                       "only the sublet in the image can install itself; "
                       "build that with 'make image'");
    if (realpath(folder, real) && text_starts(scratch_printf("%s/", real), POD_KIT "/"))
        return err_set(err, ERR_INVALID, "%s is what is to be copied; choose another folder", real);
    return copy_folder(POD_KIT, folder, err) ||
           err_set(err, err->kind, "%s; mount a writable volume at %s", err->text, folder);
}

bool kit_add_program(const char *program, const char *folder, struct err *err)
{
    char real[PATH_MAX], real_folder[PATH_MAX];

    if (!realpath(program, real))
        return err_errno(err, "read %s", program);
    if (!realpath(folder, real_folder))
        return err_errno(err, "write to %s", folder);

    const char *target = scratch_printf("%s/%s", real_folder, basename(scratch_strdup(program)));
    if (text_starts(scratch_printf("%s/", target), scratch_printf("%s/", real)))
        return err_set(err, ERR_INVALID, "%s is what is to be copied; choose another folder", real);
    return copy_entry(real, target, err);
}
