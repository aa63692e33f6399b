/* Keeps the loop running, for a port-forward's sake, while the user does something else. */
#pragma once

#include "base/json.h"

/* From now on SIGINT, SIGTERM and SIGHUP wait for one of the two calls below, so that what is made
 * in between is always cleaned up. */
void foreground_hold_signals(void);
/* Until one of those signals comes. */
void foreground_wait(void);
/* Until `command` ends. It also gets `variables` in its environment. `*code` is its exit code, or
 * 128 plus the signal that ended it. */
bool foreground_run(const char *const *command, const json_t *variables, int *code,
                    struct err *err);
