/* The host's tenants, from the host's objects alone, so that nobody wakes. */
#pragma once

#include "kube/session.h"

/* As `list -o json` prints them, by name. A NULL `namespace` means all. */
json_t *listing_read(struct session *session, const char *namespace, struct err *err);
