#include "proc/process.h"

#include "base/clock.h"
#include "base/file.h"
#include "proc/go_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHORT_COMMAND_LIMIT (5 * MINUTE)

enum {
    MAX_OUTPUT = 64 * 1024,
    CANCEL_CHECK_MS = 100,
    EXIT_CANNOT_RUN = 127,
};

json_t *process_command(const char *const *words)
{
    json_t *command = json_array();

    for (; *words; words++)
        process_add_arg(command, "%s", *words);
    return command;
}

void process_add_arg(json_t *command, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    /* Unchecked, since a path need not be UTF-8. */
    json_array_append_new(command, json_string_nocheck(scratch_vprintf(fmt, args)));
    va_end(args);
}

static char **make_argv(const json_t *command)
{
    char **argv = (char **)scratch_alloc((json_array_size(command) + 1) * sizeof *argv);

    JS_EACH (arg, command)
        argv[arg_index] = scratch_strdup(js_str(arg, ""));
    return argv;
}

/* Not what would lead a Kubernetes program to the host, nor a proxy, which the API server would
 * then dial in place of sublet's endpoints. */
static bool is_inherited(const char *variable)
{
    return !text_starts(variable, "KUBERNETES_") && !text_starts(variable, "KUBECONFIG=") &&
           strncasecmp(variable, "HTTP_PROXY=", strlen("HTTP_PROXY=")) != 0 &&
           strncasecmp(variable, "HTTPS_PROXY=", strlen("HTTPS_PROXY=")) != 0;
}

/* Tuned as docs/reference/performance.md says. */
static char **make_environment(void)
{
    const json_t *settings = go_settings_own();
    size_t count = 0, kept = 0;

    while (environ[count])
        count++;

    char **result =
        (char **)scratch_alloc((count + json_array_size(settings) + 1) * sizeof *result);
    for (size_t i = 0; i < count; i++)
        if (is_inherited(environ[i]))
            result[kept++] = environ[i];
    JS_EACH (setting, settings)
        result[kept++] = scratch_strdup(js_str(setting, ""));
    return result;
}

/* Other threads may hold locks at the fork, so this makes system calls only. */
static _Noreturn void become(const char *path, char **argv, char *const *environment, int input,
                             int output, int errors, pid_t parent)
{
    static const char failure[] = "Error: the file cannot be executed\n";
    sigset_t none;

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
        _exit(EXIT_CANNOT_RUN);
    /* Ctrl-C is for sublet, which stops its children in order. */
    setpgid(0, 0);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    dup2(input >= 0 ? input : open("/dev/null", O_RDONLY), STDIN_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    execve(path, argv, environment);
    (void)!write(STDERR_FILENO, failure, sizeof failure - 1);
    _exit(EXIT_CANNOT_RUN);
}

pid_t process_spawn(const json_t *command, char *const *environment, int input, int output,
                    int errors, struct err *err)
{
    char **argv = make_argv(command);
    const char *path = process_find(argv[0]);
    pid_t parent = getpid();
    sigset_t all, before;

    if (!path) {
        err_errno(err, "run %s", argv[0]);
        return -1;
    }

    /* Until the child has reset them, sublet's handlers would take its signals for sublet's. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        become(path, argv, environment, input, output, errors, parent);
    if (pid < 0)
        err_errno(err, "run %s", argv[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

pid_t process_start(const json_t *command, int *output, struct err *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC)) {
        err_errno(err, "run %s", js_str(json_array_get(command, 0), ""));
        return -1;
    }

    pid_t pid = process_spawn(command, make_environment(), -1, ends[1], ends[1], err);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *output = ends[0];
    return pid;
}

void process_stop(pid_t pid, int64_t grace)
{
    AUTO_FD int ended = pidfd_open(pid, 0);

    kill(pid, SIGTERM);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = ended, .events = POLLIN}, 1, (int)grace));
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

/* Keeps the end of the output. False if it was given up before it closed. */
static bool collect(int fd, int64_t deadline, const atomic_bool *cancelled, struct buf *output)
{
    while (!*cancelled && clock_monotonic() < deadline) {
        char chunk[4096];

        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, CANCEL_CHECK_MS);
        ssize_t got = read(fd, chunk, sizeof chunk);
        if (got == 0)
            return true;
        if (got > 0)
            buf_add(output, chunk, got);
        if (output->len > MAX_OUTPUT)
            buf_consume(output, output->len - MAX_OUTPUT);
    }
    return false;
}

bool process_run(const json_t *command, int64_t time_limit, const atomic_bool *cancelled,
                 struct buf *output, struct err *err)
{
    const char *program = js_str(json_array_get(command, 0), "");
    int fd, status = 0;
    pid_t pid = process_start(command, &fd, err);

    if (pid < 0)
        return false;

    bool finished = collect(fd, clock_monotonic() + time_limit, cancelled, output);
    close(fd);
    if (!finished) {
        kill(-pid, SIGKILL);
        kill(pid, SIGKILL);
    }
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!finished)
        return err_set(err, ERR_FAILED, "%s did not finish in time", program);
    if (!status)
        return true;

    const char *rest = buf_str(output), *last = "no output";
    for (const char *line; (line = text_next(&rest, '\n'));)
        last = line;
    return err_set(err, ERR_FAILED, "%s %s: %s", program, process_describe_exit(status),
                   text_cut(last, 300));
}

const char *process_output(const json_t *command, struct err *err)
{
    static const atomic_bool never_cancelled;
    AUTO_BUF struct buf output = {0};

    if (!process_run(command, SHORT_COMMAND_LIMIT, &never_cancelled, &output, err))
        return NULL;
    return buf_scratch(&output);
}

const char *process_describe_exit(int status)
{
    return WIFSIGNALED(status) ? scratch_printf("was ended by signal %d", WTERMSIG(status))
                               : scratch_printf("exited with code %d", WEXITSTATUS(status));
}

const char *process_find(const char *name)
{
    const char *own = getenv("PATH");
    const char *folders = scratch_printf("%s:/usr/local/sbin:/usr/sbin:/sbin", own ? own : "");

    if (strchr(name, '/'))
        return access(name, X_OK) ? NULL : name;
    for (const char *folder; (folder = text_next(&folders, ':'));) {
        const char *path = scratch_printf("%s/%s", folder, name);

        if (!access(path, X_OK))
            return path;
    }
    errno = ENOENT;
    return NULL;
}

char **process_environment(const json_t *added)
{
    size_t inherited = 0, count = 0;

    while (environ[inherited])
        inherited++;

    char **env = (char **)scratch_alloc((inherited + json_object_size(added) + 1) * sizeof *env);
    for (size_t i = 0; i < inherited; i++)
        if (!json_object_getn(added, environ[i], strcspn(environ[i], "=")))
            env[count++] = environ[i];
    JS_EACH_KEY (name, value, added)
        env[count++] = scratch_printf("%s=%s", name, js_str(value, ""));
    return env;
}
