/* Holds a lock with systemd-logind that delays the machine's shutdown, and tells when one begins.
 * Only this loads libsystemd. Without the bus or logind it logs that, and keeps trying. */
#pragma once

#include "base/err.h"

#include <stdint.h>

struct logind;

/* Has logind allow a delay of at least `delay`. `on_state` is called in a scratch scope, also when
 * nothing has changed. */
struct logind *logind_new(int64_t delay, void (*on_state)(void *arg, bool is_shutting_down),
                          void *arg, struct err *err);
/* NULL is fine. */
void logind_free(struct logind *logind);

/* Lets the shutdown go on. If it is called off, the lock is taken again. */
void logind_release(struct logind *logind);
