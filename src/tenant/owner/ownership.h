/* One owner for a tenant's objects on the host (record.h). Nothing is renewed: the owner
 * reads the record shortly before it writes to the host, and a successor waits that time out. */
#pragma once

#include "tenant/tenant.h"

/* Steps, in this order. The first changes nothing. It refuses to go on if another process serves
 * the tenant, or if the state is empty or older than what the host shows. */
bool ownership_check(struct tenant *tenant, struct err *err);
/* From here on, writes to the host wait until this process is known to be the owner. */
bool ownership_guard(struct tenant *tenant, struct err *err);
void ownership_unguard(struct tenant *tenant);
/* Writes the record, unless it already names this folder, and removes the mark of a restore. */
bool ownership_take(struct tenant *tenant, struct err *err);

/* For each executor of the workers: stamps their copies, and puts a lost record back. */
void ownership_govern(struct tenant *tenant);
