/* Keeps one program running beside the loop. It restarts the program with back-off, and keeps its
 * output in a file of bounded size. Every stop is SIGTERM, a deadline, and then SIGKILL. */
#pragma once

#include "base/json.h"

struct child_exit {
    const char *how, *cause; /* in words, and its last output */
    bool was_killed;         /* by a SIGKILL that was not the supervisor's */
    bool is_repeated;        /* the run before it failed too, and this one was short */
};

/* Each callback is given `arg`, and may be NULL. */
struct supervised {
    const char *name, *log_path;
    const json_t *command;
    json_t *(*make_command)(void *arg); /* in place of `command`; asked for every start */
    /* A readiness probe, which calls `supervisor_set_ready`. Without one, running is ready. */
    bool (*start_probe)(void *arg, struct err *err);
    void (*stop_probe)(void *arg);
    void (*on_ready_change)(void *arg);
    /* It ended unasked, or could not start. Returns whether to start it again. */
    bool (*on_exit)(void *arg, struct child_exit ending);
    int64_t longest_run; /* after this long ready it is restarted; 0 is never */
    void *arg;
};

struct supervisor;

/* Copies `program`, with its strings and its command. */
struct supervisor *supervisor_new(const struct supervised *program);
/* After a stop has finished, it can be started again. */
void supervisor_start(struct supervisor *supervisor);
void supervisor_set_ready(struct supervisor *supervisor);
bool supervisor_is_ready(const struct supervisor *supervisor);
/* `on_stopped` may free the supervisor. */
void supervisor_stop(struct supervisor *supervisor, void (*on_stopped)(void *arg));
/* Waits for a program that still runs to stop, so do that only off the loop. NULL is fine. */
void supervisor_free(struct supervisor *supervisor);
