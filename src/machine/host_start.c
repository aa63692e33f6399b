/* Gathers what a host needs while the machine's network is still in reach, and starts it. */
#include "base/file.h"
#include "base/yaml.h"
#include "config/config.h"
#include "kubebin/kubebin.h"
#include "machine/host.h"
#include "machine/host_cgroups.h"
#include "machine/host_image.h"
#include "machine/host_inside.h"
#include "machine/host_needs.h"
#include "machine/host_seal.h"
#include "tenant/state/datadir.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Inside there is no outside: no resolver to ask, and no address to keep the API server from. */
#define PRESET_CONFIG                                                                              \
    "{\"dns\": {\"resolvers\": []},"                                                               \
    " \"isolation\": {\"egress\": {\"cluster\": [\"0.0.0.0/0\"], \"urls\": [\"0.0.0.0/0\"]}}}"

/* AppArmor profiles would be loaded into the machine's kernel, and `opt` makes a folder in /opt. */
#define RUNTIME_CONFIG                                                                             \
    "version = 2\n"                                                                                \
    "root = %s\n"                                                                                  \
    "disabled_plugins = [\"io.containerd.internal.v1.opt\"]\n"                                     \
    "[plugins.\"io.containerd.grpc.v1.cri\"]\n"                                                    \
    "sandbox_image = \"" HOST_IMAGE "\"\n"                                                         \
    "restrict_oom_score_adj = true\n"                                                              \
    "disable_apparmor = true\n"                                                                    \
    "disable_hugetlb_controller = true\n"                                                          \
    "[plugins.\"io.containerd.grpc.v1.cri\".cni]\n"                                                \
    "bin_dir = \"%s\"\n"                                                                           \
    "conf_dir = %s\n"

static const char *real_path(const char *path)
{
    char *real = realpath(path, NULL);
    const char *copy = scratch_strdup(real ? real : path);

    free(real);
    return copy;
}

static bool find_kubernetes(const struct host *host, const struct host_options *options,
                            struct host_programs *found, struct err *err)
{
    static const atomic_bool never_cancelled;
    struct kube_programs programs = {0};
    struct datadir before;

    datadir_inspect(&before, host_path(host, HOST_TENANT), err);
    bool ok =
        kubebin_find(&(struct kubebin_request){options->kube_bin, options->kube_version,
                                               before.kube_version, .with_scheduler = true,
                                               .with_proxy = true, .cancelled = &never_cancelled},
                     &programs, err);
    if (ok) {
        found->control_plane = real_path(dirname(scratch_strdup(programs.apiserver)));
        found->proxy = real_path(dirname(scratch_strdup(programs.proxy)));
    }
    datadir_close(&before);
    kubebin_free(&programs);
    return ok;
}

/* Without --config, a host that was there before keeps its settings. */
static const json_t *choose_config(const struct host *host, const char *path, struct err *err)
{
    struct yaml_tree given = {0};

    if (!path && !access(host_path(host, HOST_CONFIG), F_OK))
        path = host_path(host, HOST_CONFIG);
    if (path && (!config_load(path, err) || !yaml_read(&given, path, err)))
        return NULL;
    return js_merge_patch(js_parse(PRESET_CONFIG, strlen(PRESET_CONFIG), NULL),
                          json_is_object(given.root) ? given.root : json_object());
}

static bool write_text(const struct host *host, const char *name, const char *text, struct err *err)
{
    return file_replace(host_path(host, name), text, strlen(text), 0600, err);
}

/* JSON's strings are TOML's too. */
static bool write_files(const struct host *host, const struct host_needs *needs,
                        const json_t *config, struct err *err)
{
    const char *runtime =
        scratch_printf(RUNTIME_CONFIG, js_dump(js_string(host_path(host, "containerd"))),
                       needs->cni_plugins, js_dump(js_string(host_path(host, "cni"))));

    /* Each says that something is ready. */
    unlink(host_path(host, HOST_KUBECONFIG));
    unlink(host_path(host, HOST_TENANT "/kubeconfig"));
    return file_make_dirs(host_path(host, "log"), 0700, err) &&
           file_make_dirs(host_path(host, "cni"), 0700, err) &&
           write_text(host, HOST_CONFIG, js_dump(config), err) &&
           write_text(host, HOST_RUNTIME_CONFIG, runtime, err) &&
           host_image_write(needs->busybox, host_path(host, HOST_IMAGE_FILE), err);
}

static int open_door(struct host *host, uint16_t port, struct err *err)
{
    struct address address;

    address_from_ip(&address, "127.0.0.1", port ? port : (uint16_t)js_int(host->record, "port"));

    int door = address_listen(&address, err);
    if (door < 0)
        err_set(err, err->kind, "%s; choose another --port", err->text);
    else
        js_set_int(host->record, "port", address_port(&address));
    return door;
}

/* Keeps only `door`, as descriptor 3, so that no pipe of the caller's stays open. */
static int detach(const struct host *host, int door)
{
    int kept = fcntl(door, F_DUPFD, STDERR_FILENO + 2);

    dup2(open(host_path(host, HOST_LOG), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600),
         STDERR_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup3(kept, STDERR_FILENO + 1, O_CLOEXEC);
    close_range(STDERR_FILENO + 2, ~0U, 0);
    return STDERR_FILENO + 1;
}

/* It only collects the processes that others abandon, and ends when its one child does. The last
 * line of its log says why. */
static _Noreturn void be_first_process(const struct host *host,
                                       const struct host_programs *programs, int door)
{
    const char *path = getenv("PATH");
    struct err err = {ERR_FAILED, "cannot start a process"};

    door = detach(host, door);
    umask(022);
    setenv("PATH", scratch_printf("%s:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin"), 1);

    pid_t child = host_seal(host, &err) ? fork() : -1;
    if (!child)
        host_inside_run(host, programs, door, &err);
    if (child <= 0)
        (void)fprintf(stderr, "%s\n", text_one_line(err.text));
    while (child > 0 && wait(NULL) != child)
        continue;
    _exit(EXIT_FAILURE);
}

/* Whoever makes a PID namespace can start nothing outside it any more, hence this process. */
static _Noreturn void be_midwife(struct host *host, const struct host_programs *programs, int door,
                                 int report)
{
    struct err err = {0};
    pid_t first = setsid() < 0 || unshare(CLONE_NEWPID) ? -1 : fork();

    if (!first)
        be_first_process(host, programs, door);
    if (first < 0)
        err_errno(&err, "make a PID namespace, which takes CAP_SYS_ADMIN");
    js_set_int(host->record, "pid", first);
    js_set_str(host->record, "birth", host_birth_of(first));
    if (first > 0 && !host_save(host, &err))
        kill(first, SIGKILL);
    _exit(write(report, &err, sizeof err) != sizeof err);
}

static bool launch(struct host *host, const struct host_programs *programs, int door,
                   struct err *err)
{
    int report[2];

    if (pipe2(report, O_CLOEXEC))
        return err_errno(err, "start the host");
    (void)fflush(NULL);

    pid_t midwife = fork();
    if (!midwife)
        be_midwife(host, programs, door, report[1]);
    close(report[1]);
    if (read(report[0], err, sizeof *err) != sizeof *err)
        err_set(err, ERR_FAILED, "cannot start a process");
    close(report[0]);
    if (midwife > 0)
        waitpid(midwife, NULL, 0);
    return err->kind == ERR_NONE && host_open(host, host->folder, err);
}

/* Others may pass through the folder, to a kubeconfig that is theirs. */
static bool claim_folder(struct host *host, struct err *err)
{
    json_t *cgroups = host_cgroups_choose(host->folder, err);

    js_set(host->record, "cgroups", cgroups);
    return cgroups && file_make_dirs(host->folder, 0711, err) && host_save(host, err);
}

bool host_start(struct host *host, const struct host_options *options, struct err *err)
{
    struct host_programs programs = {real_path("/proc/self/exe")};
    const json_t *config = choose_config(host, options->config_path, err);
    struct host_needs needs;

    if (!config || !host_stop(host, err) || !host_needs_meet(&needs, err) ||
        !find_kubernetes(host, options, &programs, err))
        return false;

    struct host draft = {host->folder, host->record ? host->record : json_object()};
    int door = open_door(&draft, options->port, err);
    if (door < 0)
        return false;

    bool ok = claim_folder(&draft, err);
    if (ok)
        *host = draft;
    ok = ok && write_files(host, &needs, config, err) &&
         (programs.config = config_load(host_path(host, HOST_CONFIG), err)) &&
         launch(host, &programs, door, err);
    close(door);
    return ok;
}
