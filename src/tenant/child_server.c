#include "tenant/child_server.h"

#include "base/log.h"
#include "base/metrics.h"
#include "net/loop.h"
#include "proc/childlog.h"
#include "proc/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBE_INTERVAL (SECOND / 20)
#define PROBE_TIMEOUT (10 * SECOND)
/* A Kubernetes program talks to itself with a certificate that lasts a year and is never renewed.
 */
#define LONGEST_RUN (HOUR * 24 * 350)
#define START_LIMIT (5 * MINUTE)
#define STOP_GRACE (3 * SECOND)
#define FIRST_BACKOFF (SECOND / 4)
#define MAX_BACKOFF (30 * SECOND)
/* A run this long ends the back-off. */
#define STABLE_AFTER MINUTE

enum {
    LOG_HALF_SIZE = 4 * 1024 * 1024
};

struct supervisor {
    struct tenant *tenant;
    const struct supervised *program;
    void *arg;
    char *log_path;
    struct childlog log;
    struct event *child_signal;
    struct timer restart, probe, deadline, old_age;
    tenant_done on_ready, on_stopped;
    unsigned failures;
    bool was_ever_ready;

    /* Of the present run. */
    pid_t pid;
    struct event *output;
    struct kube_client *probe_client;
    int64_t ready_since; /* 0 while it is not */
    bool timed_out;
};

static void set_ready(struct supervisor *supervisor, bool ready)
{
    if (ready == supervisor_is_ready(supervisor))
        return;
    supervisor->ready_since = ready ? clock_monotonic() : 0;
    if (supervisor->program->on_change)
        supervisor->program->on_change(supervisor->tenant);
}

static void stop_probing(struct supervisor *supervisor)
{
    timer_stop(&supervisor->probe);
    timer_stop(&supervisor->deadline);
    if (supervisor->probe_client)
        kube_client_free(supervisor->probe_client);
    supervisor->probe_client = NULL;
}

static void on_old_age(void *arg)
{
    struct supervisor *supervisor = arg;

    log_info("restarting %s before the certificate that it made for itself ends",
             supervisor->program->name);
    kill(supervisor->pid, SIGTERM);
}

static void on_probe_passed(void *arg)
{
    struct supervisor *supervisor = arg;
    tenant_done on_ready = supervisor->on_ready;

    stop_probing(supervisor);
    timer_start(&supervisor->old_age, LONGEST_RUN);
    supervisor->was_ever_ready = true;
    supervisor->on_ready = NULL;
    set_ready(supervisor, true);
    if (on_ready)
        on_ready(supervisor->tenant);
    else
        log_info("%s is ready again", supervisor->program->name);
}

static void send_probe(void *arg);

/* Through the timer even on success, since a client cannot be freed from its own callback. */
static void on_probe_reply(void *arg, const struct kube_reply *reply)
{
    struct supervisor *supervisor = arg;

    supervisor->probe.fire = kube_ok(reply) ? on_probe_passed : send_probe;
    timer_start(&supervisor->probe, kube_ok(reply) ? 0 : PROBE_INTERVAL);
}

static void send_probe(void *arg)
{
    struct supervisor *supervisor = arg;

    kube_send(supervisor->probe_client, &(struct kube_request){
                                            .path = supervisor->program->ready_path,
                                            .timeout = PROBE_TIMEOUT,
                                            .on_done = on_probe_reply,
                                            .arg = supervisor,
                                        });
}

static void on_deadline(void *arg)
{
    struct supervisor *supervisor = arg;

    supervisor->timed_out = true;
    kill(supervisor->pid, SIGKILL);
}

static bool read_output(struct supervisor *supervisor)
{
    char chunk[16384];
    ssize_t got = read(event_get_fd(supervisor->output), chunk, sizeof chunk);

    if (got > 0)
        childlog_add(&supervisor->log, chunk, got);
    else if (got == 0)
        event_del(supervisor->output);
    return got > 0;
}

static void on_output(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    read_output(arg);
}

static void close_output(struct supervisor *supervisor)
{
    int fd = event_get_fd(supervisor->output);

    while (read_output(supervisor))
        continue;
    event_free(supervisor->output);
    supervisor->output = NULL;
    close(fd);
}

static void handle_failure(struct supervisor *supervisor, const char *how, const char *cause)
{
    const struct supervised *program = supervisor->program;

    if (!supervisor->was_ever_ready) {
        tenant_fail(supervisor->tenant, "%s %s: %s; %s (its log is %s)", program->name, how, cause,
                    program->remedy(supervisor->arg, cause), supervisor->log_path);
        return;
    }

    int64_t delay = clock_backoff(supervisor->failures++, FIRST_BACKOFF, MAX_BACKOFF);
    log_warn("%s %s; restarting it in %.2f s (its last words: %s)", program->name, how,
             (double)delay / SECOND, cause);
    metrics_add("sublet_child_restarts_total", 1, "program", program->name, NULL);
    timer_start(&supervisor->restart, delay);
}

static void finish_stop(struct supervisor *supervisor)
{
    tenant_done on_stopped = supervisor->on_stopped;

    supervisor->on_stopped = NULL;
    on_stopped(supervisor->tenant);
}

/* Where the kernel kills one process of a container for its memory, and not all, the runtime only
 * reports that once the container ends. */
static bool is_killed_again(const struct supervisor *supervisor, int status)
{
    return supervisor->tenant->options.pod_name && supervisor->failures && !supervisor->timed_out &&
           WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

static void on_child_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    struct supervisor *supervisor = arg;
    int status;
    SCRATCH;

    if (!supervisor->pid || waitpid(supervisor->pid, &status, WNOHANG) != supervisor->pid)
        return;
    supervisor->pid = 0;
    if (supervisor->ready_since && clock_monotonic() - supervisor->ready_since >= STABLE_AFTER)
        supervisor->failures = 0;
    timer_stop(&supervisor->old_age);
    close_output(supervisor);
    stop_probing(supervisor);
    set_ready(supervisor, false);
    if (supervisor->on_stopped)
        finish_stop(supervisor);
    else if (is_killed_again(supervisor, status))
        tenant_fail(supervisor->tenant, "%s keeps being killed, as when the pod is out of memory",
                    supervisor->program->name);
    else
        handle_failure(supervisor,
                       supervisor->timed_out ? "did not become ready in time"
                                             : process_describe_exit(status),
                       supervisor->log.cause ? supervisor->log.cause : "no output");
}

static void launch(void *arg)
{
    struct supervisor *supervisor = arg;
    const struct supervised *program = supervisor->program;
    struct err err;
    int output = -1;
    pid_t pid = -1;

    supervisor->probe_client = program->new_probe_client(supervisor->arg, &err);
    if (supervisor->probe_client)
        pid = process_spawn(program->command(supervisor->arg), &output, &err);
    if (pid < 0) {
        stop_probing(supervisor);
        handle_failure(supervisor, "could not be started", err.text);
        return;
    }

    log_debug("started %s as process %d", program->name, pid);
    childlog_reset(&supervisor->log);
    supervisor->pid = pid;
    supervisor->timed_out = false;
    supervisor->output =
        event_new(loop_base(), output, EV_READ | EV_PERSIST, on_output, supervisor);
    event_add(supervisor->output, NULL);
    timer_start(&supervisor->deadline, START_LIMIT);
    send_probe(supervisor);
}

struct supervisor *supervisor_new(struct tenant *tenant, const struct supervised *program,
                                  void *arg)
{
    struct supervisor *supervisor = NEW(struct supervisor);
    char *log_path = xprintf("%s/%s.log", datadir_path(&tenant->dir, "log"), program->name);

    *supervisor = (struct supervisor){
        .tenant = tenant,
        .program = program,
        .arg = arg,
        .log_path = log_path,
        .log = {.path = log_path, .limit = LOG_HALF_SIZE},
        .child_signal = evsignal_new(loop_base(), SIGCHLD, on_child_signal, supervisor),
        .restart = {launch, supervisor},
        .probe = {send_probe, supervisor},
        .deadline = {on_deadline, supervisor},
        .old_age = {on_old_age, supervisor},
    };
    evsignal_add(supervisor->child_signal, NULL);
    metrics_add("sublet_child_restarts_total", 0, "program", program->name, NULL);
    return supervisor;
}

void supervisor_start(struct supervisor *supervisor, tenant_done on_ready)
{
    supervisor->on_ready = on_ready;
    launch(supervisor);
}

void supervisor_stop(struct supervisor *supervisor, tenant_done on_stopped)
{
    /* Halfway through its start, a program has nothing to finish and is slow to notice SIGTERM. */
    int signal_number = supervisor_is_ready(supervisor) ? SIGTERM : SIGKILL;

    supervisor->on_ready = NULL;
    supervisor->on_stopped = on_stopped;
    timer_stop(&supervisor->restart);
    stop_probing(supervisor);
    set_ready(supervisor, false);
    if (!supervisor->pid) {
        finish_stop(supervisor);
        return;
    }
    kill(supervisor->pid, signal_number);
    timer_start(&supervisor->deadline, STOP_GRACE);
}

bool supervisor_is_ready(const struct supervisor *supervisor)
{
    return supervisor->ready_since != 0;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    event_free(supervisor->child_signal);
    childlog_reset(&supervisor->log);
    free(supervisor->log_path);
    free(supervisor);
}
