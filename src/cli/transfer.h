/* Carries snapshots to and from a tenant's volume, by running sublet there: in the tenant's pod if
 * that is ready, and otherwise in a pod made for the purpose. */
#pragma once

#include "cli/found.h"

/* `file` appears whole or not at all. */
bool transfer_download(struct session *session, const struct found *found, bool before_upgrade,
                       const char *file, struct err *err);
/* The tenant restores it when it next starts. */
bool transfer_upload(struct session *session, const struct found *found, const char *file,
                     struct err *err);
