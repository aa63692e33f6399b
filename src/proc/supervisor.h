/* Keeps a program running beside the loop, with back-off, and its output in a bounded file. */
#pragma once

#include "base/json.h"

struct keeper;

/* Copies its arguments. `on_exit`, which may be NULL, is told in words of each end. */
struct keeper *keeper_start(const json_t *command, const char *log_path,
                            void (*on_exit)(void *arg, const char *how), void *arg);
/* Kills the program and waits for it, so it is for the end of the process. NULL is fine. */
void keeper_free(struct keeper *keeper);

/* A command from a program and words that hold no space. In scratch memory. */
json_t *keeper_command(const char *program, const char *words);
/* Runs a short command to its end, so keep it off the loop. The program is looked for on PATH and
 * where administrators' programs are. Returns its output, or NULL. */
const char *keeper_run(const json_t *command, struct err *err);
/* The path of such a program, or NULL. */
const char *keeper_find(const char *name);
