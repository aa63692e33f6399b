/* Child processes that never outlive sublet. A command is a JSON list of strings: the program,
 * which is looked for as by `process_find`, and its arguments. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#include <stdatomic.h>
#include <sys/types.h>

/* In scratch memory: COMMAND("ip", "link", "set", "lo", "up"). */
#define COMMAND(...) process_command((const char *const[]){__VA_ARGS__, NULL})
json_t *process_command(const char *const *words);
void process_add_arg(json_t *command, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Our environment with the members of `added` in place of their namesakes, in scratch memory. */
char **process_environment(const json_t *added);

/* Every child starts here, in a process group of its own. `input` is -1 for no stdin. Returns its
 * id, or -1. The kernel kills the child when the calling *thread* ends, so start long-lived ones on
 * the loop. */
pid_t process_spawn(const json_t *command, char *const *environment, int input, int output,
                    int errors, struct err *err);
/* With an environment that suits a Kubernetes program. `*output` reads its stdout and stderr, and
 * does not block. */
pid_t process_start(const json_t *command, int *output, struct err *err);

/* These three wait, so keep them off the loop. */

/* SIGTERM, and SIGKILL after `grace`. */
void process_stop(pid_t pid, int64_t grace);
/* Fails unless the command exits with 0. */
bool process_run(const json_t *command, int64_t time_limit, const atomic_bool *cancelled,
                 struct buf *output, struct err *err);
/* Likewise for a short command. Returns its output in scratch memory, or NULL. */
const char *process_output(const json_t *command, struct err *err);

/* A wait status in words, in scratch memory. */
const char *process_describe_exit(int status);
/* The path of an executable on PATH or among administrators' programs, in scratch memory. A name
 * with a slash is a path already. NULL, with `errno`, if there is none. */
const char *process_find(const char *name);
