#include "kubebin/kubebin.h"

#include "base/clock.h"
#include "base/log.h"
#include "kubebin/install.h"
#include "proc/process.h"

#include <dirent.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define APISERVER "kube-apiserver"
#define CONTROLLER_MANAGER "kube-controller-manager"
#define SCHEDULER "kube-scheduler"
#define PROXY "kube-proxy"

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

static const char *wanted_names(const struct kubebin_request *request)
{
    return scratch_printf("%s%s%s%s", request->without_apiserver ? "" : APISERVER,
                          request->with_controller_manager ? " " CONTROLLER_MANAGER : "",
                          request->with_scheduler ? " " SCHEDULER : "",
                          request->with_proxy ? " " PROXY : "");
}

static char **path_slot(struct kube_programs *programs, const char *name)
{
    if (text_eq(name, APISERVER))
        return &programs->apiserver;
    if (text_eq(name, CONTROLLER_MANAGER))
        return &programs->controller_manager;
    return text_eq(name, SCHEDULER) ? &programs->scheduler : &programs->proxy;
}

/* A NULL `folder` stands for PATH. The first program sets the version. */
static bool use_folder(const struct kubebin_request *request, const char *folder,
                       struct kube_programs *programs, struct err *err)
{
    const char *names = wanted_names(request), *first = NULL;

    for (const char *name; (name = text_next(&names, ' '));) {
        const char *home = request->scheduler_folder && text_eq(name, SCHEDULER)
                               ? request->scheduler_folder
                               : folder;
        const char *path = home ? scratch_printf("%s/%s", home, name) : process_find(name);
        struct kube_version version = {0};

        if (!ask_version(request, path ? path : "", &version, err))
            return false;
        if (first && version.minor != programs->version.minor)
            return err_set(err, ERR_INVALID, "%s is %s, but %s is %s", path,
                           kube_version_text(version), first, kube_version_text(programs->version));
        if (!first) {
            first = name;
            programs->version = version;
        }
        xreplace(path_slot(programs, name), path);
    }
    return true;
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
    struct err ignored;

    return use_folder(request, NULL, programs, &ignored) && satisfies(programs->version, want);
}

static bool find_version(const struct kubebin_request *request, struct kube_version want,
                         struct kube_programs *programs, struct err *err)
{
    struct kube_version exact = choose_patch(want);
    const char *names = wanted_names(request);

    if ((cache_root() && use_folder(request, cache_folder(exact), programs, err)) ||
        use_search_path(request, want, programs))
        return true;
    if (!cache_root())
        return err_set(err, ERR_FAILED, "nowhere to install Kubernetes; set HOME, or --kube-bin");
    if (install_programs(exact, names, cache_folder(exact), request->cancelled, err) &&
        use_folder(request, cache_folder(exact), programs, err))
        return true;
    return err_set(err, err->kind,
                   "install Kubernetes %s: %s; choose another --kube-version, or supply the "
                   "programs with --kube-bin",
                   kube_version_text(exact), err->text);
}

/* Programs on PATH are the user's choice. A mirror may have only older versions. */
static bool find_default(const struct kubebin_request *request, struct kube_programs *programs,
                         struct err *err)
{
    struct kube_version want = {install_default_minor(), -1};
    struct err older;

    if (use_folder(request, NULL, programs, &older) && kube_version_is_supported(programs->version))
        want.minor = programs->version.minor;
    if (find_version(request, want, programs, err))
        return true;
    for (older = *err; older.kind == ERR_NOT_FOUND && want.minor-- > KUBE_OLDEST_MINOR;)
        if (find_version(request, want, programs, &older))
            return true;
    if (older.kind != ERR_NOT_FOUND)
        *err = older;
    return false;
}

static bool check_version(struct kube_version version, const char *last_version, struct err *err)
{
    struct kube_version last;

    if (!kube_version_is_supported(version))
        return err_set(err, ERR_INVALID, "Kubernetes %s is not supported; use " KUBE_SUPPORTED,
                       kube_version_text(version));
    if (kube_version_warning(version))
        log_warn("%s", kube_version_warning(version));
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
    struct kube_version want;

    if (request->folder) {
        if (!use_folder(request, request->folder, programs, err))
            return err_set(err, err->kind, "%s; correct --kube-bin, or use --kube-version instead",
                           err->text);
        return check_version(programs->version, request->last_version, err);
    }
    if (!text)
        return find_default(request, programs, err) && check_version(programs->version, NULL, err);
    if (!kube_version_parse(text, &want))
        return err_set(err, ERR_INVALID, "\"%s\" is no Kubernetes version; set --kube-version",
                       text);
    return check_version(want, request->last_version, err) &&
           find_version(request, want, programs, err);
}

void kubebin_free(struct kube_programs *programs)
{
    xreplace(&programs->apiserver, NULL);
    xreplace(&programs->controller_manager, NULL);
    xreplace(&programs->scheduler, NULL);
    xreplace(&programs->proxy, NULL);
}
