/* Runs a command in a container on the host, and waits for its end. */
#pragma once

#include "kube/session.h"

struct exec {
    const char *namespace, *pod, *container;
    const json_t *command;
    int input, output;     /* files for its stdin and stdout, or -1 */
    bool holds_input_open; /* with no input: its stdin ends only with the connection */
};

/* If the command fails, the error is what it wrote to stderr. */
bool exec_run(struct session *session, const struct exec *exec, struct err *err);
