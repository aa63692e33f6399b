#include "node/shutdown/logind.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "net/loop.h"
#include "proc/shared_library.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <systemd/sd-bus.h>

#define LOGIND "org.freedesktop.login1", "/org/freedesktop/login1"
#define LOGIND_MANAGER "org.freedesktop.login1.Manager"
#define SYSTEMD                                                                                    \
    "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"
/* Below /run, so that nothing stays behind. Of several such files the last by name counts. */
#define SETTINGS_FOLDER "/run/systemd/logind.conf.d"
#define SETTINGS_FILE SETTINGS_FOLDER "/zz-sublet-node.conf"

#define FUNCTIONS(X)                                                                               \
    X(sd_bus_call_method_async)                                                                    \
    X(sd_bus_close_unref)                                                                          \
    X(sd_bus_get_events)                                                                           \
    X(sd_bus_get_fd)                                                                               \
    X(sd_bus_match_signal_async)                                                                   \
    X(sd_bus_message_get_error)                                                                    \
    X(sd_bus_message_read)                                                                         \
    X(sd_bus_open_system)                                                                          \
    X(sd_bus_process)

static struct {
    FUNCTIONS(SHARED_POINTER)
} lib;

struct logind {
    int64_t delay;
    void (*on_state)(void *arg, bool is_shutting_down);
    void *arg;
    sd_bus *bus;
    struct event *ready;
    int lock;
    bool has_asked_for_delay;
    char *problem;     /* ends the connection, once its messages are dealt with */
    unsigned failures; /* in a row */
    struct timer connect, recheck;
};

static bool succeeds(struct logind *logind, const char *what, int result)
{
    if (result < 0 && !logind->problem)
        logind->problem = xprintf("%s: %s", what, strerror(-result));
    return result >= 0;
}

static bool is_answer(struct logind *logind, const char *what, sd_bus_message *reply)
{
    const sd_bus_error *error = lib.sd_bus_message_get_error(reply);

    if (error && !logind->problem)
        logind->problem = xprintf("%s: %s", what, error->message ? error->message : error->name);
    return !error;
}

static void ask_for(struct logind *logind, const char *property, sd_bus_message_handler_t on_reply)
{
    succeeds(logind, "ask logind",
             lib.sd_bus_call_method_async(logind->bus, NULL, LOGIND,
                                          "org.freedesktop.DBus.Properties", "Get", on_reply,
                                          logind, "ss", LOGIND_MANAGER, property));
}

static int on_reloaded(sd_bus_message *reply, void *arg, sd_bus_error *unused UNUSED)
{
    const sd_bus_error *error = lib.sd_bus_message_get_error(reply);

    if (error)
        log_warn("have logind read %s: %s", SETTINGS_FILE,
                 error->message ? error->message : error->name);
    timer_start(&((struct logind *)arg)->recheck, 2 * SECOND);
    return 0;
}

static void ask_for_longer_delay(struct logind *logind)
{
    const char *text = scratch_printf("[Login]\nInhibitDelayMaxSec=%" PRId64 "ms\n", logind->delay);
    struct err err;

    logind->has_asked_for_delay = true;
    if (!file_make_dirs(SETTINGS_FOLDER, 0755, &err) ||
        !file_replace(SETTINGS_FILE, text, strlen(text), 0644, &err))
        log_warn("%s", err.text);
    succeeds(logind, "ask systemd",
             lib.sd_bus_call_method_async(logind->bus, NULL, SYSTEMD, "KillUnit", on_reloaded,
                                          logind, "ssi", "systemd-logind.service", "main", SIGHUP));
}

static int on_delay(sd_bus_message *reply, void *arg, sd_bus_error *unused UNUSED)
{
    struct logind *logind = arg;
    uint64_t micros = 0;

    if (!is_answer(logind, "read logind's delay", reply) ||
        !succeeds(logind, "read logind's delay", lib.sd_bus_message_read(reply, "v", "t", &micros)))
        return 0;
    logind->failures = 0;
    if (micros / 1000 >= (uint64_t)logind->delay)
        log_info("a shutdown of the machine will wait up to %g s for its pods",
                 (double)logind->delay / SECOND);
    else if (!logind->has_asked_for_delay)
        ask_for_longer_delay(logind);
    else
        log_warn("a shutdown of the machine will wait only %g s for its pods; raise "
                 "InhibitDelayMaxSec in logind.conf",
                 (double)micros / 1e6);
    return 0;
}

static int on_lock(sd_bus_message *reply, void *arg, sd_bus_error *unused UNUSED)
{
    struct logind *logind = arg;
    int lent = -1;

    if (!is_answer(logind, "take logind's lock", reply) ||
        !succeeds(logind, "take logind's lock", lib.sd_bus_message_read(reply, "h", &lent)))
        return 0;
    logind_release(logind);
    logind->lock = fcntl(lent, F_DUPFD_CLOEXEC, 0);
    if (succeeds(logind, "keep logind's lock", logind->lock < 0 ? -errno : 0))
        ask_for(logind, "InhibitDelayMaxUSec", on_delay);
    return 0;
}

static int on_preparing(sd_bus_message *reply, void *arg, sd_bus_error *unused UNUSED)
{
    struct logind *logind = arg;
    int is_shutting_down = 0;

    if (!is_answer(logind, "ask logind", reply) ||
        !succeeds(logind, "ask logind",
                  lib.sd_bus_message_read(reply, "v", "b", &is_shutting_down)))
        return 0;
    logind->on_state(logind->arg, is_shutting_down);
    /* Also after a lost connection, since logind may have lost the lock with it. */
    if (!is_shutting_down && (logind->lock < 0 || logind->failures))
        succeeds(logind, "take logind's lock",
                 lib.sd_bus_call_method_async(logind->bus, NULL, LOGIND, LOGIND_MANAGER, "Inhibit",
                                              on_lock, logind, "ssss", "shutdown", "sublet node",
                                              "Pods need time to end", "delay"));
    return 0;
}

/* Any user can address such a signal to us, so logind itself is asked. */
static int on_signal(sd_bus_message *signal UNUSED, void *logind, sd_bus_error *unused UNUSED)
{
    ask_for(logind, "PreparingForShutdown", on_preparing);
    return 0;
}

static void disconnect(struct logind *logind)
{
    if (logind->ready)
        event_free(logind->ready);
    logind->ready = NULL;
    logind->bus = lib.sd_bus_close_unref(logind->bus);
    timer_stop(&logind->recheck);
    xreplace(&logind->problem, NULL);
}

static void on_ready(evutil_socket_t fd, short what, void *logind);

/* Deals with what has come, and waits for more. */
static void serve(struct logind *logind)
{
    int result = 1;

    while (result > 0 && !logind->problem)
        succeeds(logind, "the system bus", result = lib.sd_bus_process(logind->bus, NULL));

    int events = logind->problem ? 0 : lib.sd_bus_get_events(logind->bus);
    if (succeeds(logind, "the system bus", events) && !logind->problem) {
        if (logind->ready)
            event_free(logind->ready);
        logind->ready = event_new(loop_base(), lib.sd_bus_get_fd(logind->bus),
                                  EV_READ | (events & POLLOUT ? EV_WRITE : 0), on_ready, logind);
        event_add(logind->ready, NULL);
        return;
    }
    if (!logind->failures)
        log_warn("a shutdown of the machine may not wait for its pods: %s", logind->problem);
    disconnect(logind);
    timer_start(&logind->connect, clock_backoff(logind->failures++, SECOND, MINUTE));
}

static void on_ready(evutil_socket_t fd UNUSED, short what UNUSED, void *logind)
{
    SCRATCH;

    serve(logind);
}

static void recheck_delay(void *logind)
{
    ask_for(logind, "InhibitDelayMaxUSec", on_delay);
    serve(logind);
}

static void connect_to_bus(void *arg)
{
    struct logind *logind = arg;

    logind->has_asked_for_delay = false;
    if (succeeds(logind, "connect to the system bus", lib.sd_bus_open_system(&logind->bus)) &&
        succeeds(logind, "listen to logind",
                 lib.sd_bus_match_signal_async(logind->bus, NULL, LOGIND, LOGIND_MANAGER,
                                               "PrepareForShutdown", on_signal, NULL, logind)))
        ask_for(logind, "PreparingForShutdown", on_preparing);
    serve(logind);
}

struct logind *logind_new(int64_t delay, void (*on_state)(void *arg, bool is_shutting_down),
                          void *arg, struct err *err)
{
#define ROW(name) SHARED_FUNCTION(lib, name),
    const struct shared_function functions[] = {FUNCTIONS(ROW)};

    if (!shared_library_load("libsystemd.so.0", functions, COUNT(functions), err)) {
        err_wrap(err, "a graceful shutdown needs systemd");
        return NULL;
    }

    struct logind *logind = NEW(struct logind);
    *logind = (struct logind){delay,
                              on_state,
                              arg,
                              .lock = -1,
                              .connect = {connect_to_bus, logind},
                              .recheck = {recheck_delay, logind}};
    timer_start(&logind->connect, 0);
    return logind;
}

void logind_release(struct logind *logind)
{
    file_close(&logind->lock);
    logind->lock = -1;
}

void logind_free(struct logind *logind)
{
    if (!logind)
        return;
    disconnect(logind);
    logind_release(logind);
    timer_stop(&logind->connect);
    free(logind);
}
