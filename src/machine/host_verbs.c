#include "machine/host.h"

#include "base/clock.h"
#include "base/file.h"
#include "kube/session.h"
#include "kube/well_known.h"
#include "model/condition.h"
#include "proc/process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_LIMIT (10 * MINUTE)

enum {
    MAX_FILE = 8 << 20,
    EXIT_CANNOT_RUN = 127,
    EXIT_SIGNALLED = 128,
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
           js_time(session_get(&session, &RES_LEASES, KUBE_NODE_LEASE, HOST_NODE, err),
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
static bool copy_kubeconfig(const struct host *host, struct err *err)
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

static bool start(struct host *host, const struct host_options *options, struct err *err)
{
    int64_t since = clock_now();
    bool is_new = !host->record;

    if (host_start(host, options, err)) {
        session_progress("starting the host");
        if (await_node(host, since, err))
            return true;
    }
    if (host->record)
        (is_new ? host_remove : host_stop)(host, &(struct err){0});
    return false;
}

bool host_up(struct host *host, const struct host_options *options, struct err *err)
{
    if (host_pid(host))
        session_progress("the host is running already, and keeps its settings");
    return (host_pid(host) ? await_node(host, 0, err) : start(host, options, err)) &&
           copy_kubeconfig(host, err);
}

static volatile sig_atomic_t child;

static void pass_on(int number)
{
    kill(child, number);
}

/* A terminal sends Ctrl-C to both processes. */
bool host_exec(const struct host *host, char *const *command, struct err *err)
{
    int status = 0;

    if (!host_enter(host, err))
        return false;
    setenv("KUBECONFIG", host_path(host, HOST_KUBECONFIG), 1);
    child = fork();
    if (child < 0)
        return err_errno(err, "run %s", *command);
    if (!child) {
        execvp(*command, command);
        session_progress("sublet: run %s: %s", *command, strerror(errno));
        _exit(EXIT_CANNOT_RUN);
    }
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, pass_on);
    (void)signal(SIGHUP, pass_on);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    _exit(WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status));
}

/* ctr itself does the reading or fetching, so the machine's network and proxies apply. */
bool host_exec_ctr(const struct host *host, const char *verb, const char *operand, struct err *err)
{
    const char *ctr = process_find("ctr");
    const char *socket = scratch_printf("/proc/%d/root" HOST_RUNTIME_SOCKET, host_pid(host));

    execl(ctr ? ctr : "ctr", "ctr", "--address", socket, "--namespace", "k8s.io", "images", verb,
          "--", operand, NULL);
    return err_errno(err, "run ctr");
}
