#include "machine/host.h"

#include "base/clock.h"
#include "base/file.h"
#include "cli/checks.h"
#include "cli/command.h"
#include "kube/session.h"
#include "machine/host_image.h"
#include "machine/host_needs.h"
#include "model/condition.h"
#include "model/kube_version.h"
#include "proc/process.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_LIMIT (10 * MINUTE)

enum {
    MAX_FILE = 8 << 20,
    EXIT_CANNOT_RUN = 127,
    EXIT_SIGNALLED = 128,
};

static const struct flag flags[] = {
    {"data-dir", "DIR", "The host's folder, which `down` removes", "/var/lib/sublet-host"},
    {"port", "PORT", "For up: the API's port on 127.0.0.1 (default: a free one)"},
    {"kube-version", "VERSION", "For up: Kubernetes " KUBE_SUPPORTED " (default: as for serve)"},
    {"kube-bin", "DIR", "For up: folder with the Kubernetes programs"},
    {"config", "FILE", "For up: further settings, as for serve"},
    {0},
};

static bool explain_end(const struct host *host, struct err *err)
{
    const char *last = "it left no word", *rest = file_text(host_path(host, HOST_LOG), MAX_FILE);

    for (const char *line; (line = text_next(&rest, '\n'));)
        last = line;
    return err_set(err, ERR_FAILED, "the host did not start: %s", last);
}

/* The lease is young only if the node has run since `since`. */
static bool node_is_ready(const struct host *host, int64_t since, struct err *err)
{
    AUTO_SESSION struct session session = {0};

    if (!session_connect(&session, "host", host_path(host, HOST_TENANT "/kubeconfig"), NULL, err))
        return false;

    const json_t *node = session_get(&session, &RES_NODES, NULL, HOST_NODE, err);
    if (node)
        err_set(err, ERR_RETRY, "%s", js_str(condition_find(node, "Ready"), "message"));
    return condition_is_true(node, "Ready") &&
           js_time(session_get(&session, &RES_LEASES, "kube-node-lease", HOST_NODE, err),
                   "spec.renewTime") >= since;
}

static bool await_node(const struct host *host, int64_t since, struct err *err)
{
    struct poll poll = {clock_monotonic(), START_LIMIT};

    while (host_pid(host)) {
        SCRATCH;

        if (node_is_ready(host, since, err))
            return true;
        if (!session_pause(&poll))
            return err_wrap(err, "the host's node did not become ready");
    }
    return explain_end(host, err);
}

/* It belongs to whoever ran sudo, who could use root's rights anyway. */
static bool hand_over_kubeconfig(const struct host *host, struct err *err)
{
    const char *path = host_path(host, HOST_KUBECONFIG), *user = getenv("SUDO_UID");
    AUTO_BUF struct buf text = {0};
    int64_t uid;

    if (!file_read(host_path(host, HOST_TENANT "/kubeconfig"), MAX_FILE, &text, err) ||
        !file_replace(path, text.data, text.len, 0600, err))
        return false;
    return !user || !text_to_int(user, &uid) || !chown(path, (uid_t)uid, (gid_t)-1) ||
           err_errno(err, "hand over %s", path);
}

static bool start(struct host *host, const struct args *args, struct err *err)
{
    const char *port_text = flags_get(args, "port");
    int64_t port = 0, since = clock_now();
    bool is_new = !host->record;
    struct err ignored;

    if (port_text && (!text_to_int(port_text, &port) || port < 1024 || port > UINT16_MAX))
        return flags_reject(args, "port", "a port from 1024 up", err);

    const struct host_options options = {flags_get(args, "kube-bin"),
                                         flags_get(args, "kube-version"), flags_get(args, "config"),
                                         (uint16_t)port};
    if (host_start(host, &options, err)) {
        session_progress("starting the host");
        if (await_node(host, since, err))
            return true;
    }
    if (host->record)
        is_new ? host_remove(host, &ignored) : host_stop(host, &ignored);
    return false;
}

static bool up(struct host *host, const struct args *args, struct err *err)
{
    if (!check_kube_version(args, err))
        return false;
    if (host_pid(host))
        session_progress("the host is running already, and keeps its settings");
    if (!(host_pid(host) ? await_node(host, 0, err) : start(host, args, err)) ||
        !hand_over_kubeconfig(host, err))
        return false;
    session_progress("the host is ready, with the image " HOST_IMAGE "; its kubeconfig is:");
    puts(host_path(host, HOST_KUBECONFIG));
    return true;
}

static bool down(struct host *host, const struct args *args UNUSED, struct err *err)
{
    if (!host->record)
        session_progress("there is no host in %s", host->folder);
    return !host->record || host_remove(host, err);
}

static volatile sig_atomic_t guest;

static void pass_on(int number)
{
    kill(guest, number);
}

/* Ends as the command does. A terminal sends Ctrl-C to both processes. */
static bool run_inside(struct host *host, const struct args *args, struct err *err)
{
    char *const *command = (char *const *)args->after_dashes;
    int status = 0;

    if (!host_enter(host, err))
        return false;
    setenv("KUBECONFIG", host_path(host, HOST_KUBECONFIG), 1);
    guest = fork();
    if (guest < 0)
        return err_errno(err, "run %s", *command);
    if (!guest) {
        execvp(*command, command);
        session_progress("sublet: run %s: %s", *command, strerror(errno));
        _exit(EXIT_CANNOT_RUN);
    }
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, pass_on);
    (void)signal(SIGHUP, pass_on);
    TEMP_FAILURE_RETRY(waitpid(guest, &status, 0));
    _exit(WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status));
}

/* ctr itself does the reading or fetching, so the machine's network and proxies apply. */
static bool become_ctr(const struct host *host, const char *verb, const char *operand,
                       struct err *err)
{
    const char *ctr = process_find("ctr");
    const char *socket = scratch_printf("/proc/%d/root" HOST_RUNTIME_SOCKET, host_pid(host));

    execl(ctr ? ctr : "ctr", "ctr", "--address", socket, "--namespace", "k8s.io", "images", verb,
          "--", operand, NULL);
    return err_errno(err, "run ctr");
}

static bool load(struct host *host, const struct args *args, struct err *err)
{
    const char *path = args->operands[1];

    if (!text_eq(path, "-") && access(path, R_OK))
        return err_errno(err, "read %s", path);
    return become_ctr(host, "import", path, err);
}

static bool pull(struct host *host, const struct args *args, struct err *err)
{
    return become_ctr(host, "pull", host_image_full_name(args->operands[1]), err);
}

static const struct action {
    const char *name, *operand;
    bool (*run)(struct host *host, const struct args *args, struct err *err);
    bool needs_running;
} actions[] = {
    {"up", NULL, up},
    {"down", NULL, down},
    {"run", NULL, run_inside, true},
    {"load", "FILE", load, true},
    {"pull", "IMAGE", pull, true},
};

static const struct action *find_action(const struct args *args)
{
    bool has_command = args->after_dashes && *args->after_dashes;

    for (const struct action *action = actions; action < actions + COUNT(actions); action++)
        if (text_eq(action->name, args->operands[0]) &&
            args->operand_count == (action->operand ? 2 : 1) &&
            has_command == (action->run == run_inside))
            return action;
    return NULL;
}

static bool check_root(const struct action *action, struct err *err)
{
    struct host_needs needs;

    if (!geteuid())
        return true;

    const char *missing = action->run == up ? host_needs_missing(&needs) : "";
    return err_set(err, ERR_FAILED,
                   "a host needs root, for its namespaces, cgroups and containers%s%s; run this "
                   "with sudo",
                   *missing ? ", and to install " : "", missing);
}

static bool run(const struct args *args, struct err *err)
{
    const struct action *action = find_action(args);
    struct host host;

    if (!action)
        return err_set(err, ERR_USAGE, "expected %s", host_command.operands);
    if (!check_root(action, err) || !host_open(&host, flags_get(args, "data-dir"), err))
        return false;
    if (action->needs_running && !host_pid(&host))
        return err_set(err, ERR_FAILED, "no host runs in %s; start it with sublet host up",
                       host.folder);
    return action->run(&host, args, err);
}

const struct command host_command = {
    .name = "host",
    .summary = "Start, use or remove a one-node host cluster on this machine",
    .operands = "up | down | load FILE | pull IMAGE | run -- COMMAND...",
    .min_operands = 1,
    .max_operands = 2,
    .takes_dashes = true,
    .flags = flags,
    .example = "export KUBECONFIG=$(sudo sublet host up)\n"
               "  kubectl get nodes\n"
               "  sudo sublet host down",
    .run = run,
};
