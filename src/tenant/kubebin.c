#include "tenant/kubebin.h"

#include "base/clock.h"
#include "base/log.h"
#include "tenant/install.h"
#include "tenant/process.h"

#include <ctype.h>
#include <dirent.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define APISERVER "kube-apiserver"
#define CONTROLLER_MANAGER "kube-controller-manager"

/* What is installed when only a minor version is asked for; oldest first. */
static const struct kube_version tested[] = {{30, 3}, {31, 4}, {32, 3}, {33, 4}, {34, 3}};

static bool take_number(const char **text, int *number)
{
    const char *start = *text;

    for (*number = 0; isdigit((unsigned char)**text) && *text - start < 4; ++*text)
        *number = *number * 10 + **text - '0';
    return *text > start;
}

/* Returns what follows the version, or NULL. */
static const char *take_version(const char *text, struct kube_version *version)
{
    *version = (struct kube_version){.patch = -1};
    text += *text == 'v';
    if (!text_starts(text, "1."))
        return NULL;
    text += strlen("1.");
    if (!take_number(&text, &version->minor))
        return NULL;
    if (*text != '.')
        return text;
    text++;
    return take_number(&text, &version->patch) ? text : NULL;
}

bool kubebin_parse_version(const char *text, struct kube_version *version)
{
    return text_eq(take_version(text, version), "");
}

bool kubebin_is_supported(struct kube_version version)
{
    return version.minor >= tested[0].minor && version.minor <= tested[COUNT(tested) - 1].minor;
}

const char *kubebin_version_text(struct kube_version version)
{
    return version.patch < 0 ? scratch_printf("1.%d", version.minor)
                             : scratch_printf("1.%d.%d", version.minor, version.patch);
}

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
    return (found && take_version(found + strlen(marker), version) && version->patch >= 0) ||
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
                   kubebin_version_text(other), kubebin_version_text(programs->version));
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
    return scratch_printf("%s/%s", cache_root(), kubebin_version_text(version));
}

/* The newest cached version that will do, or else the one to install. */
static struct kube_version choose_patch(struct kube_version want)
{
    struct kube_version best = want, version;
    DIR *folder = cache_root() ? opendir(cache_root()) : NULL;

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (kubebin_parse_version(entry->d_name, &version) && satisfies(version, want) &&
            version.patch > best.patch)
            best = version;
    if (folder)
        closedir(folder);
    return best.patch >= 0 ? best : tested[want.minor - tested[0].minor];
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
    if (install_programs(kubebin_version_text(exact), names, cache_folder(exact),
                         request->cancelled, err) &&
        use_folder(request, cache_folder(exact), programs, err))
        return true;
    return err_set(err, ERR_FAILED,
                   "install Kubernetes %s: %s; choose another --kube-version, or supply the "
                   "programs with --kube-bin",
                   kubebin_version_text(exact), err->text);
}

static bool check_version(struct kube_version version, const char *last_version, struct err *err)
{
    struct kube_version last;

    if (!kubebin_is_supported(version))
        return err_set(err, ERR_INVALID, "Kubernetes %s is not supported; use " KUBE_SUPPORTED,
                       kubebin_version_text(version));
    if (!last_version || !kubebin_parse_version(last_version, &last))
        return true;
    if (version.minor < last.minor)
        return err_set(err, ERR_INVALID,
                       "the tenant has run Kubernetes %s, whose data %s may not read; use 1.%d or "
                       "later",
                       last_version, kubebin_version_text(version), last.minor);
    if (version.minor > last.minor + 1)
        log_warn("upgrading from %s to %s; Kubernetes supports one minor version at a time",
                 last_version, kubebin_version_text(version));
    return true;
}

bool kubebin_find(const struct kubebin_request *request, struct kube_programs *programs,
                  struct err *err)
{
    const char *text = request->version ? request->version : request->last_version;
    struct kube_version want = {tested[COUNT(tested) - 1].minor, -1};

    if (request->folder) {
        if (!use_folder(request, request->folder, programs, err))
            return err_set(err, err->kind, "%s; correct --kube-bin, or use --kube-version instead",
                           err->text);
        return check_version(programs->version, request->last_version, err);
    }
    if (text && !kubebin_parse_version(text, &want))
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
