#include "tenant/kubebin.h"

#include "base/clock.h"
#include "base/log.h"
#include "tenant/install.h"
#include "tenant/process.h"

#include <dirent.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define APISERVER "kube-apiserver"
#define CONTROLLER_MANAGER "kube-controller-manager"

static bool satisfies(struct kube_version have, struct kube_version want)
{
    return have.minor == want.minor && (want.patch < 0 || have.patch == want.patch);
}

static bool ask_version(const struct kubebin_request *request, const char *path,
                        struct kube_version *version, struct err *err)
{
    static const char marker[] = "Kubernetes ";
    AUTO_BUF struct buf output = {0};
    json_t *command = json_array();

    if (access(path, X_OK))
        return err_errno(err, "run %s", path);
    process_add_arg(command, "%s", path);
    process_add_arg(command, "--version");
    if (!process_run(command, MINUTE, request->cancelled, &output, err))
        return false;

    const char *found = strstr(buf_str(&output), marker);
    return (found && kube_version_take(found + strlen(marker), version) && version->patch >= 0) ||
           err_set(err, ERR_INVALID, "%s does not report a Kubernetes version", path);
}

static bool use_paths(const struct kubebin_request *request, const char *apiserver,
                      const char *controller_manager, struct kube_programs *programs,
                      struct err *err)
{
    struct kube_version other = {0};

    if (!ask_version(request, apiserver, &programs->version, err))
        return false;
    xreplace(&programs->apiserver, apiserver);
    if (!request->with_controller_manager)
        return true;
    if (!ask_version(request, controller_manager, &other, err))
        return false;
    xreplace(&programs->controller_manager, controller_manager);
    return other.minor == programs->version.minor ||
           err_set(err, ERR_INVALID, "%s is %s, but " APISERVER " is %s", controller_manager,
                   kube_version_text(other), kube_version_text(programs->version));
}

static bool use_folder(const struct kubebin_request *request, const char *folder,
                       struct kube_programs *programs, struct err *err)
{
    return use_paths(request, scratch_printf("%s/" APISERVER, folder),
                     scratch_printf("%s/" CONTROLLER_MANAGER, folder), programs, err);
}

static const char *cache_root(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    if (cache && *cache == '/')
        return scratch_printf("%s/sublet/kubernetes", cache);
    return home && *home ? scratch_printf("%s/.cache/sublet/kubernetes", home) : NULL;
}

static const char *cache_folder(struct kube_version version)
{
    return scratch_printf("%s/%s", cache_root(), kube_version_text(version));
}

/* The newest cached version that will do, or else the one to install. */
static struct kube_version choose_patch(struct kube_version want)
{
    struct kube_version best = want, version;
    DIR *folder = cache_root() ? opendir(cache_root()) : NULL;

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (kube_version_parse(entry->d_name, &version) && satisfies(version, want) &&
            version.patch > best.patch)
            best = version;
    if (folder)
        closedir(folder);
    return best.patch >= 0 ? best : kube_version_exact(want);
}

static bool use_search_path(const struct kubebin_request *request, struct kube_version want,
                            struct kube_programs *programs)
{
    const char *apiserver = process_find(APISERVER);
    const char *controller_manager = process_find(CONTROLLER_MANAGER);
    struct err ignored;

    return apiserver &&
           use_paths(request, apiserver, controller_manager ? controller_manager : "", programs,
                     &ignored) &&
           satisfies(programs->version, want);
}

static bool find_version(const struct kubebin_request *request, struct kube_version want,
                         struct kube_programs *programs, struct err *err)
{
    struct kube_version exact = choose_patch(want);
    const char *names =
        request->with_controller_manager ? APISERVER " " CONTROLLER_MANAGER : APISERVER;

    if ((cache_root() && use_folder(request, cache_folder(exact), programs, err)) ||
        use_search_path(request, want, programs))
        return true;
    if (!cache_root())
        return err_set(err, ERR_FAILED, "nowhere to install Kubernetes; set HOME, or --kube-bin");
    if (install_programs(kube_version_text(exact), names, cache_folder(exact),
                         request->cancelled, err) &&
        use_folder(request, cache_folder(exact), programs, err))
        return true;
    return err_set(err, ERR_FAILED,
                   "install Kubernetes %s: %s; choose another --kube-version, or supply the "
                   "programs with --kube-bin",
                   kube_version_text(exact), err->text);
}

static bool check_version(struct kube_version version, const char *last_version, struct err *err)
{
    struct kube_version last;

    if (!kube_version_is_supported(version))
        return err_set(err, ERR_INVALID, "Kubernetes %s is not supported; use " KUBE_SUPPORTED,
                       kube_version_text(version));
    if (!last_version || !kube_version_parse(last_version, &last))
        return true;
    if (version.minor < last.minor)
        return err_set(err, ERR_INVALID,
                       "the tenant has run Kubernetes %s, whose data %s may not read; use 1.%d or "
                       "later",
                       last_version, kube_version_text(version), last.minor);
    if (version.minor > last.minor + 1)
        log_warn("upgrading from %s to %s; Kubernetes supports one minor version at a time",
                 last_version, kube_version_text(version));
    return true;
}

bool kubebin_find(const struct kubebin_request *request, struct kube_programs *programs,
                  struct err *err)
{
    const char *text = request->version ? request->version : request->last_version;
    struct kube_version want = {KUBE_NEWEST_MINOR, -1};

    if (request->folder) {
        if (!use_folder(request, request->folder, programs, err))
            return err_set(err, err->kind, "%s; correct --kube-bin, or use --kube-version instead",
                           err->text);
        return check_version(programs->version, request->last_version, err);
    }
    if (text && !kube_version_parse(text, &want))
        return err_set(err, ERR_INVALID, "\"%s\" is no Kubernetes version; set --kube-version",
                       text);
    return check_version(want, request->last_version, err) &&
           find_version(request, want, programs, err);
}

void kubebin_free(struct kube_programs *programs)
{
    xreplace(&programs->apiserver, NULL);
    xreplace(&programs->controller_manager, NULL);
}
