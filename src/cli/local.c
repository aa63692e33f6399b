#include "cli/local.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_COMMAND_LINE = 1 << 16
};

/* A kubeconfig can name a program to run, so another user's word is never taken. */
static const char **command_line(const char *process)
{
    AUTO_BUF struct buf text = {0};
    struct stat status;
    struct err err;

    if (stat(process, &status) || status.st_uid != geteuid() ||
        !file_read(scratch_printf("%s/cmdline", process), MAX_COMMAND_LINE, &text, &err))
        return NULL;

    const char **words = (const char **)scratch_alloc((text.len + 2) * sizeof(char *));
    for (size_t at = 0, count = 0; at < text.len; at += strlen(text.data + at) + 1)
        words[count++] = scratch_strdup(text.data + at);
    return words;
}

/* Nor is that of a process in a container, whose paths mean other files. */
static bool shares_our_files(const char *process)
{
    struct stat theirs, ours;

    return !stat(scratch_printf("%s/root", process), &theirs) && !stat("/", &ours) &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

static const char *resolved(const char *process, const char *path)
{
    char *real = scratch_alloc(PATH_MAX);

    if (!path)
        return NULL;
    return realpath(*path == '/' ? path : scratch_printf("%s/cwd/%s", process, path), real);
}

bool local_find(const char *name, const char *data_dir, struct local_tenant *found, struct err *err)
{
    const char *wanted = resolved("/proc/self", data_dir);
    struct err ignored;

    *found = (struct local_tenant){0};
    for (const char **pid = file_list("/proc", &ignored); pid && *pid; pid++) {
        const char *process = scratch_printf("/proc/%s", *pid);
        const char **words = isdigit((unsigned char)**pid) ? command_line(process) : NULL;
        struct args args;

        if (!words || !text_eq(words[1], serve_command.name) ||
            !flags_parse(serve_command.flags, words + 2, &args, &ignored) ||
            !text_eq(flags_get(&args, "name"), name) || !shares_our_files(process))
            continue;

        const char *folder = resolved(process, flags_get(&args, "data-dir"));
        if (!folder || (data_dir && !text_eq(folder, wanted)))
            continue;
        if (found->data_dir && !text_eq(found->data_dir, folder))
            return err_set(err, ERR_USAGE,
                           "both %s and %s serve a tenant %s; choose with --data-dir",
                           found->data_dir, folder, name);
        *found = (struct local_tenant){
            folder, resolved(process, flags_get(&args, "host-kubeconfig")),
            flags_get(&args, "host-context"), resolved(process, flags_get(&args, "config"))};
    }
    return true;
}
