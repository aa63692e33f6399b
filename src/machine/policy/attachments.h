/* The addresses of this machine's pods, from the results that container runtimes keep of their CNI
 * calls. A result is there before the pod's first container starts. The pod's status may get the
 * address only after its hooks have run, and those may need the network. */
#pragma once

#include "base/json.h"

#define ATTACHMENTS_FOLDER "/var/lib/cni/results"

/* [{namespace, name, uid, addresses}], oldest first, without those from before the last boot. */
json_t *attachments_read(const char *folder);

struct attachments_watch;

/* Makes the folder if it is missing. NULL on a failure. */
struct attachments_watch *attachments_watch(const char *folder, void (*on_change)(void *arg),
                                            void *arg, struct err *err);
/* NULL is fine. */
void attachments_unwatch(struct attachments_watch *watch);
