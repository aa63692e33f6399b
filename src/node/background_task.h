/* Work that may wait, done on a thread: JSON goes in and JSON comes out, so nothing is shared. */
#pragma once

#include "base/json.h"

/* Embedded in its owner, and zeroed. */
struct background_task {
    json_t *(*work)(const json_t *input);
    void (*done)(void *arg, json_t *result);
    void *arg;
    char *text;
    bool running;
};

/* Unless it is running. `done` is called on the loop, and may start it again or free its owner. */
void background_task_start(struct background_task *task, json_t *(*work)(const json_t *input),
                           const json_t *input, void (*done)(void *arg, json_t *result), void *arg);
/* For shutdown: waits for the work, and calls nothing. */
void background_task_abandon(struct background_task *task);

/* A result that has only an `error`. */
json_t *background_task_failure(const struct err *err);
