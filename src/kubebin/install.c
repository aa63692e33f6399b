#include "kubebin/install.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "kubebin/download.h"
#include "proc/process.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#define RELEASE_SITE "https://dl.k8s.io/release"

enum {
    NEWEST_IN_CONDA = 34
};

struct order {
    int minor;
    const char *version, *names;
    const char *prefix; /* the programs go into its bin/ */
    const atomic_bool *cancelled;
};

static bool fetch_with_micromamba(const struct order *order, const char *micromamba,
                                  struct err *err)
{
    const char *args = "create --yes --quiet --override-channels --channel conda-forge --prefix";
    AUTO_BUF struct buf output = {0};
    json_t *command = json_array();

    log_info("installing Kubernetes %s with micromamba", order->version);
    process_add_arg(command, "%s", micromamba);
    for (const char *arg; (arg = text_next(&args, ' '));)
        process_add_arg(command, "%s", arg);
    process_add_arg(command, "%s", order->prefix);
    process_add_arg(command, "kubernetes-server==%s", order->version);
    return process_run(command, HOUR, order->cancelled, &output, err);
}

static bool fetch_from_site(const struct order *order, const char *site, struct err *err)
{
    const char *names = order->names;

    log_info("downloading Kubernetes %s", order->version);
    if (!file_make_dirs(scratch_printf("%s/bin", order->prefix), 0755, err))
        return false;
    for (const char *name; (name = text_next(&names, ' '));) {
        const char *url =
            scratch_printf("%s/v%s/bin/linux/" ARCHITECTURE "/%s", site, order->version, name);

        if (!download_verified(url, scratch_printf("%s/bin/%s", order->prefix, name),
                               order->cancelled, err))
            return false;
    }
    return true;
}

static const char *mirror(void)
{
    const char *url = getenv("SUBLET_KUBE_MIRROR");

    return url && *url ? url : NULL;
}

int install_default_minor(void)
{
    return !mirror() && process_find("micromamba") ? NEWEST_IN_CONDA : KUBE_DEFAULT_MINOR;
}

static bool fetch(const struct order *order, struct err *err)
{
    const char *micromamba = order->minor <= NEWEST_IN_CONDA ? process_find("micromamba") : NULL;

    if (mirror())
        return fetch_from_site(order, mirror(), err);
    return micromamba ? fetch_with_micromamba(order, micromamba, err)
                      : fetch_from_site(order, RELEASE_SITE, err);
}

static bool move_into_place(const struct order *order, const char *folder, struct err *err)
{
    const char *names = order->names;

    if (!file_make_dirs(folder, 0755, err))
        return false;
    for (const char *name; (name = text_next(&names, ' '));) {
        const char *from = scratch_printf("%s/bin/%s", order->prefix, name);

        if (chmod(from, 0755) || rename(from, scratch_printf("%s/%s", folder, name)))
            return err_errno(err, "move %s to %s", from, folder);
    }
    return true;
}

bool install_programs(struct kube_version version, const char *names, const char *folder,
                      const atomic_bool *cancelled, struct err *err)
{
    char *draft = scratch_printf("%s.draft-XXXXXX", folder);

    if (!file_make_dirs(dirname(scratch_strdup(folder)), 0755, err))
        return false;
    if (!mkdtemp(draft))
        return err_errno(err, "create folder %s", draft);

    const struct order order = {version.minor, kube_version_text(version), names,
                                scratch_printf("%s/prefix", draft), cancelled};
    bool installed = fetch(&order, err) && move_into_place(&order, folder, err);
    file_remove_tree(draft);
    return installed;
}
