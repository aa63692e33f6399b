#include "proc/supervisor.h"

#include "base/log.h"
#include "net/loop.h"
#include "proc/childlog.h"
#include "proc/process.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_LIMIT (5 * MINUTE)
#define STOP_GRACE (3 * SECOND)
/* Halfway through its start, a program has nothing to finish and is slow to notice SIGTERM. */
#define UNREADY_STOP_GRACE (SECOND / 10)
#define FIRST_BACKOFF (SECOND / 4)
#define MAX_BACKOFF (30 * SECOND)
/* A run this long ends the back-off. */
#define STABLE_AFTER MINUTE

enum {
    LOG_HALF_SIZE = 4 << 20
};

struct supervisor {
    struct arena arena;
    struct supervised program;
    struct childlog log;
    struct event *child_signal;
    struct timer restart, start_limit, run_limit, grace;
    void (*on_stopped)(void *arg);
    unsigned failures;

    /* Of the present run. */
    pid_t pid;
    struct event *output;
    int64_t ready_since; /* 0 while it is not */
    bool timed_out;
};

static void notify(const struct supervisor *supervisor, void (*callback)(void *arg))
{
    if (callback)
        callback(supervisor->program.arg);
}

static void set_unready(struct supervisor *supervisor)
{
    timer_stop(&supervisor->start_limit);
    timer_stop(&supervisor->run_limit);
    notify(supervisor, supervisor->program.stop_probe);
    if (!supervisor->ready_since)
        return;
    if (clock_monotonic() - supervisor->ready_since >= STABLE_AFTER)
        supervisor->failures = 0;
    supervisor->ready_since = 0;
    notify(supervisor, supervisor->program.on_ready_change);
}

static void terminate(struct supervisor *supervisor)
{
    int64_t grace = supervisor_is_ready(supervisor) ? STOP_GRACE : UNREADY_STOP_GRACE;

    set_unready(supervisor);
    kill(supervisor->pid, SIGTERM);
    timer_start(&supervisor->grace, grace);
}

static void on_grace_over(void *supervisor)
{
    kill(((struct supervisor *)supervisor)->pid, SIGKILL);
}

static void on_start_limit(void *arg)
{
    struct supervisor *supervisor = arg;

    supervisor->timed_out = true;
    terminate(supervisor);
}

static void on_run_limit(void *arg)
{
    struct supervisor *supervisor = arg;

    log_info("restarting %s, which has run for as long as it may", supervisor->program.name);
    terminate(supervisor);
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

static void on_output(evutil_socket_t fd UNUSED, short what UNUSED, void *supervisor)
{
    read_output(supervisor);
}

static void end_run(struct supervisor *supervisor)
{
    while (read_output(supervisor))
        continue;
    loop_close(&supervisor->output);
    timer_stop(&supervisor->grace);
    supervisor->pid = 0;
}

static void handle_failure(struct supervisor *supervisor, struct child_exit ending)
{
    const struct supervised *program = &supervisor->program;

    set_unready(supervisor);
    ending.is_repeated = supervisor->failures > 0;
    if (program->on_exit && !program->on_exit(program->arg, ending))
        return;

    int64_t delay = clock_backoff(supervisor->failures++, FIRST_BACKOFF, MAX_BACKOFF);
    log_warn("%s %s; restarting it in %.2f s (its last words: %s; its log is %s)", program->name,
             ending.how, (double)delay / SECOND, ending.cause, program->log_path);
    timer_start(&supervisor->restart, delay);
}

static void on_child_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    struct supervisor *supervisor = arg;
    int status;
    SCRATCH;

    if (!supervisor->pid || waitpid(supervisor->pid, &status, WNOHANG) != supervisor->pid)
        return;
    end_run(supervisor);
    if (supervisor->on_stopped)
        notify(supervisor, supervisor->on_stopped);
    else
        handle_failure(supervisor,
                       (struct child_exit){
                           .how = supervisor->timed_out ? "did not become ready in time"
                                                        : process_describe_exit(status),
                           .cause = supervisor->log.cause ? supervisor->log.cause : "no output",
                           .was_killed = !supervisor->timed_out && WIFSIGNALED(status) &&
                                         WTERMSIG(status) == SIGKILL,
                       });
}

static void launch(void *arg)
{
    struct supervisor *supervisor = arg;
    const struct supervised *program = &supervisor->program;
    struct err err;
    int output = -1;
    pid_t pid = -1;

    if (!program->start_probe || program->start_probe(program->arg, &err))
        pid =
            process_start(program->command ? program->command : program->make_command(program->arg),
                          &output, &err);
    if (pid < 0) {
        handle_failure(supervisor, (struct child_exit){"could not be started", err.text});
        return;
    }

    log_debug("started %s as process %d", program->name, pid);
    childlog_reset(&supervisor->log);
    supervisor->pid = pid;
    supervisor->timed_out = false;
    supervisor->output =
        event_new(loop_base(), output, EV_READ | EV_PERSIST, on_output, supervisor);
    event_add(supervisor->output, NULL);
    if (program->start_probe)
        timer_start(&supervisor->start_limit, START_LIMIT);
    else
        supervisor_set_ready(supervisor);
}

struct supervisor *supervisor_new(const struct supervised *program)
{
    struct supervisor *supervisor = NEW(struct supervisor);

    *supervisor = (struct supervisor){
        .program = *program,
        .child_signal = evsignal_new(loop_base(), SIGCHLD, on_child_signal, supervisor),
        .restart = {launch, supervisor},
        .start_limit = {on_start_limit, supervisor},
        .run_limit = {on_run_limit, supervisor},
        .grace = {on_grace_over, supervisor},
    };
    evsignal_add(supervisor->child_signal, NULL);

    SCRATCH_IN(&supervisor->arena);
    supervisor->program.name = scratch_strdup(program->name);
    supervisor->program.log_path = scratch_strdup(program->log_path);
    supervisor->program.command = js_copy(program->command);
    supervisor->log = (struct childlog){supervisor->program.log_path, LOG_HALF_SIZE};
    return supervisor;
}

void supervisor_start(struct supervisor *supervisor)
{
    supervisor->on_stopped = NULL;
    launch(supervisor);
}

void supervisor_set_ready(struct supervisor *supervisor)
{
    timer_stop(&supervisor->start_limit);
    notify(supervisor, supervisor->program.stop_probe);
    if (supervisor->program.longest_run)
        timer_start(&supervisor->run_limit, supervisor->program.longest_run);
    supervisor->ready_since = clock_monotonic();
    notify(supervisor, supervisor->program.on_ready_change);
}

bool supervisor_is_ready(const struct supervisor *supervisor)
{
    return supervisor->ready_since != 0;
}

void supervisor_stop(struct supervisor *supervisor, void (*on_stopped)(void *arg))
{
    supervisor->on_stopped = on_stopped;
    timer_stop(&supervisor->restart);
    if (supervisor->pid)
        terminate(supervisor);
    else
        notify(supervisor, on_stopped);
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    if (supervisor->pid) {
        process_stop(supervisor->pid, STOP_GRACE);
        end_run(supervisor);
    }
    timer_stop(&supervisor->restart);
    timer_stop(&supervisor->start_limit);
    timer_stop(&supervisor->run_limit);
    event_free(supervisor->child_signal);
    childlog_reset(&supervisor->log);
    arena_free(&supervisor->arena);
    free(supervisor);
}
