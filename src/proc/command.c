#include "proc/command.h"

#include "base/buf.h"
#include "base/file.h"
#include "base/text.h"
#include "net/loop.h"
#include "proc/process.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_OUTPUT = 1 << 20,
    SHOWN_STDERR = 300,
    CHECK_INTERVAL_MS = 20,
};

struct capture {
    struct event *event;
    struct buf text;
    bool echoed;
};

struct command {
    struct command_spec spec;
    pid_t pid;
    int64_t deadline;
    struct capture out, errors;
    struct timer check;
};

static void capture_read(struct capture *capture)
{
    char chunk[4096];

    while (capture->event) {
        ssize_t got = read(event_get_fd(capture->event), chunk, sizeof chunk);

        if (got < 0)
            return;
        buf_add(&capture->text, chunk, got);
        if (capture->echoed)
            fwrite(chunk, 1, got, stderr);
        if (got == 0 || capture->text.len > MAX_OUTPUT)
            loop_close(&capture->event);
    }
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *capture)
{
    capture_read(capture);
}

/* Returns the end to write to, or -1. */
static int capture_start(struct capture *capture)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return -1;
    evutil_make_socket_nonblocking(ends[0]);
    capture->event = event_new(loop_base(), ends[0], EV_READ | EV_PERSIST, on_readable, capture);
    event_add(capture->event, NULL);
    return ends[1];
}

void command_cancel(struct command *command)
{
    if (command->pid > 0) {
        kill(-command->pid, SIGKILL);
        kill(command->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(command->pid, NULL, 0));
    }
    loop_close(&command->out.event);
    loop_close(&command->errors.event);
    buf_free(&command->out.text);
    buf_free(&command->errors.text);
    timer_stop(&command->check);
    free(command);
}

static void finish(struct command *command, const char *failure)
{
    struct command_spec spec = command->spec;
    const char *output = buf_scratch(&command->out.text);
    struct buf *errors = &command->errors.text;

    while (errors->len && isspace((unsigned char)errors->data[errors->len - 1]))
        buf_truncate(errors, errors->len - 1);
    if (errors->len > SHOWN_STDERR)
        buf_consume(errors, errors->len - SHOWN_STDERR);
    if (failure && errors->len)
        failure = scratch_printf("%s: %s", failure, text_one_line(errors->data));
    command_cancel(command);
    spec.on_done(spec.arg, output, failure);
}

static const char *describe_exit(int status)
{
    if (WIFSIGNALED(status))
        return scratch_printf("ended by signal %d", WTERMSIG(status));
    return status ? scratch_printf("exit code %d", WEXITSTATUS(status)) : NULL;
}

/* Asking spares us SIGCHLD, which has one owner in a process. The end of its output would not do:
 * a program may leave a daemon behind that holds the pipe. */
static void check(void *arg)
{
    struct command *command = arg;
    int status = 0;

    if (waitpid(command->pid, &status, WNOHANG) != 0)
        command->pid = 0;
    capture_read(&command->out);
    capture_read(&command->errors);
    if (command->out.text.len > MAX_OUTPUT)
        finish(command, scratch_printf("printed more than %d bytes", MAX_OUTPUT));
    else if (!command->pid)
        finish(command, describe_exit(status));
    else if (clock_monotonic() >= command->deadline)
        finish(command,
               scratch_printf("did not finish in %g s", (double)command->spec.timeout / SECOND));
    else
        timer_start(&command->check, CHECK_INTERVAL_MS);
}

/* The input is a file in memory, since writing to a pipe could wait. */
static pid_t spawn(const struct command_spec *spec, int out, int errors, struct err *err)
{
    AUTO_FD int input = spec->input ? memfd_create("input", MFD_CLOEXEC) : -1;

    if (!spec->input || (input >= 0 && file_write_all(input, spec->input, strlen(spec->input)) &&
                         !lseek(input, 0, SEEK_SET)))
        return process_spawn(spec->words, spec->env, input, out, errors, err);
    err_errno(err, "write a program's input");
    return -1;
}

struct command *command_start(const struct command_spec *spec, struct err *err)
{
    struct command *command = NEW(struct command);

    *command = (struct command){
        .spec = *spec,
        .deadline = clock_monotonic() + spec->timeout,
        .errors.echoed = isatty(STDERR_FILENO),
        .check = {check, command},
    };

    int out = capture_start(&command->out), errors = capture_start(&command->errors);
    if (out < 0 || errors < 0)
        err_errno(err, "make a pipe");
    else
        command->pid = spawn(spec, out, errors, err);
    if (out >= 0)
        close(out);
    if (errors >= 0)
        close(errors);
    if (command->pid <= 0) {
        command_cancel(command);
        return NULL;
    }
    timer_start(&command->check, CHECK_INTERVAL_MS);
    return command;
}
