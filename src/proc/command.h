/* Runs a short-lived program beside the loop and collects what it prints. */
#pragma once

#include "base/json.h"

struct command;

struct command_spec {
    const json_t *words; /* see process.h */
    char *const *env;
    int64_t timeout;
    /* Once, in a scratch scope, after the command is freed. `failure` is NULL if it exited with 0;
     * otherwise it says what happened, with the end of the program's stderr. */
    void (*on_done)(void *arg, const char *output, const char *failure);
    void *arg;
    const char *input; /* its stdin, or NULL for none */
};

/* The program's stderr is shown if ours is a terminal, for login prompts. */
struct command *command_start(const struct command_spec *spec, struct err *err);
/* Kills it and its children. No callback follows. */
void command_cancel(struct command *command);
