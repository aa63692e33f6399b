/* Child processes that never outlive sublet. A command is a JSON list of strings. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#include <stdatomic.h>
#include <sys/types.h>

void process_add_arg(json_t *command, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Returns the child's id, or -1. `*output` reads its stdout and stderr, and does not block. The
 * kernel kills the child when the calling *thread* ends, so start long-lived ones on the loop. */
pid_t process_spawn(const json_t *command, int *output, struct err *err);
/* Waits for the command, so keep it off the loop. Fails unless it exits with 0. */
bool process_run(const json_t *command, int64_t time_limit, const atomic_bool *cancelled,
                 struct buf *output, struct err *err);

/* A wait status in words, in scratch memory. */
const char *process_describe_exit(int status);
/* The path of an executable on PATH, in scratch memory, or NULL. */
const char *process_find(const char *name);
