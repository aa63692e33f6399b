#include "cli/foreground.h"

#include "net/loop.h"
#include "proc/process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD};

struct foreground {
    pid_t child; /* or 0 */
    int status;
};

static void mask_signals(int how)
{
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaddset(&set, signals[i]);
    pthread_sigmask(how, &set, NULL);
}

void foreground_hold_signals(void)
{
    mask_signals(SIG_BLOCK);
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *arg)
{
    struct foreground *foreground = arg;
    pid_t child = foreground->child;

    if (number == SIGCHLD) {
        if (child && waitpid(child, &foreground->status, WNOHANG) == child)
            loop_stop();
    } else if (!child) {
        loop_stop();
    } else if ((number != SIGINT && number != SIGQUIT) || tcgetpgrp(STDIN_FILENO) < 0) {
        /* A terminal sends those two to the command by itself. */
        kill(child, number);
    }
}

static void run_loop(struct foreground *foreground)
{
    struct event *events[COUNT(signals)];

    for (size_t i = 0; i < COUNT(signals); i++) {
        events[i] = evsignal_new(loop_base(), signals[i], on_signal, foreground);
        evsignal_add(events[i], NULL);
    }
    mask_signals(SIG_UNBLOCK);
    /* Another thread may have taken the news of a quick end before anyone listened. */
    event_active(events[COUNT(signals) - 1], EV_SIGNAL, 1);
    loop_run();
    mask_signals(SIG_BLOCK);
    for (size_t i = 0; i < COUNT(signals); i++)
        event_free(events[i]);
}

void foreground_wait(void)
{
    run_loop(&(struct foreground){0});
}

static int spawn(const char *const *command, char **environment, pid_t *child)
{
    posix_spawnattr_t attributes;
    sigset_t set;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&set);
    posix_spawnattr_setsigmask(&attributes, &set);
    sigaddset(&set, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &set);

    int error =
        posix_spawnp(child, command[0], NULL, &attributes, (char *const *)command, environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* sublet's own environment stays: a credential plugin may run again, and read KUBECONFIG. */
bool foreground_run(const char *const *command, const json_t *variables, int *code, struct err *err)
{
    struct foreground foreground = {0};

    errno = spawn(command, process_environment(variables), &foreground.child);
    if (errno)
        return err_errno(err, "run %s", command[0]);
    run_loop(&foreground);
    *code = WIFSIGNALED(foreground.status) ? 128 + WTERMSIG(foreground.status)
                                           : WEXITSTATUS(foreground.status);
    return true;
}
