#include "proc/supervisor.h"

#include "base/log.h"
#include "net/loop.h"
#include "proc/childlog.h"
#include "proc/process.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_PAUSE (30 * SECOND)
#define RUN_LIMIT (5 * MINUTE)

enum {
    LOG_HALF_SIZE = 4 << 20
};

struct keeper {
    struct arena arena;
    const json_t *command;
    void (*on_exit)(void *arg, const char *how);
    void *arg;
    struct childlog log;
    struct event *child_signal, *output;
    struct timer restart;
    pid_t pid; /* 0 between runs */
    int64_t started_at;
    unsigned failures;
};

static void take_output(evutil_socket_t fd, short what UNUSED, void *arg)
{
    struct keeper *self = arg;
    char chunk[16384];
    ssize_t got;

    while ((got = read(fd, chunk, sizeof chunk)) > 0)
        childlog_add(&self->log, chunk, (size_t)got);
    if (!got)
        event_del(self->output);
}

static void forget_run(struct keeper *self)
{
    int fd = event_get_fd(self->output);

    take_output(fd, 0, self);
    event_free(self->output);
    close(fd);
    self->pid = 0;
}

static void report(struct keeper *self, const char *how)
{
    log_warn("%s; it will be started again (its log is %s)", how, self->log.path);
    if (clock_monotonic() - self->started_at > MINUTE)
        self->failures = 0;
    timer_start(&self->restart, clock_backoff(self->failures++, SECOND / 2, LONGEST_PAUSE));
    if (self->on_exit)
        self->on_exit(self->arg, how);
}

static void on_child_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg)
{
    SCRATCH;
    struct keeper *self = arg;
    int status;

    if (!self->pid || waitpid(self->pid, &status, WNOHANG) != self->pid)
        return;
    forget_run(self);
    report(self, scratch_printf("%s %s: %s", basename(js_str(json_array_get(self->command, 0), "")),
                                process_describe_exit(status),
                                self->log.cause ? self->log.cause : "no output"));
}

static void launch(void *arg)
{
    struct keeper *self = arg;
    struct err err;
    int output;
    pid_t pid = process_spawn(self->command, &output, &err);

    self->started_at = clock_monotonic();
    childlog_reset(&self->log);
    if (pid < 0) {
        report(self, err.text);
        return;
    }
    self->pid = pid;
    self->output = event_new(loop_base(), output, EV_READ | EV_PERSIST, take_output, self);
    event_add(self->output, NULL);
}

struct keeper *keeper_start(const json_t *command, const char *log_path,
                            void (*on_exit)(void *arg, const char *how), void *arg)
{
    struct keeper *self = NEW(struct keeper);
    SCRATCH_IN(&self->arena);

    self->command = js_copy(command);
    self->on_exit = on_exit;
    self->arg = arg;
    self->log = (struct childlog){scratch_strdup(log_path), LOG_HALF_SIZE};
    self->restart = (struct timer){launch, self};
    self->child_signal = evsignal_new(loop_base(), SIGCHLD, on_child_signal, self);
    evsignal_add(self->child_signal, NULL);
    timer_start(&self->restart, 0);
    return self;
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper)
        return;
    if (keeper->pid) {
        kill(keeper->pid, SIGKILL);
        waitpid(keeper->pid, NULL, 0);
        forget_run(keeper);
    }
    timer_stop(&keeper->restart);
    event_free(keeper->child_signal);
    childlog_reset(&keeper->log);
    arena_free(&keeper->arena);
    free(keeper);
}

json_t *keeper_command(const char *program, const char *words)
{
    json_t *command = json_array();

    process_add_arg(command, "%s", program);
    for (const char *word; (word = text_next(&words, ' '));)
        process_add_arg(command, "%s", word);
    return command;
}

const char *keeper_find(const char *name)
{
    const char *folders = "/usr/local/sbin /usr/sbin /sbin";
    const char *path = *name == '/' ? name : process_find(name);

    for (const char *folder; !path && (folder = text_next(&folders, ' '));)
        if (!access(scratch_printf("%s/%s", folder, name), X_OK))
            path = scratch_printf("%s/%s", folder, name);
    return path;
}

const char *keeper_run(const json_t *command, struct err *err)
{
    static const atomic_bool never_cancelled;
    const char *name = js_str(json_array_get(command, 0), ""), *path = keeper_find(name);
    AUTO_BUF struct buf output = {0};
    json_t *resolved = js_copy(command);

    if (!path) {
        err_set(err, ERR_NOT_FOUND, "%s is not installed", name);
        return NULL;
    }
    json_array_set(resolved, 0, json_string_nocheck(path));
    return process_run(resolved, RUN_LIMIT, &never_cancelled, &output, err) ? buf_scratch(&output)
                                                                            : NULL;
}
