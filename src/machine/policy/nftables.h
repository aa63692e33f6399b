/* sublet's table in the kernel. libnftables is loaded by the first call, so that no other command
 * has it in memory. The calls wait, so keep them off the loop, and make one at a time. */
#pragma once

#include "base/json.h"

bool nftables_is_installed(void);

/* Names a table's contents, as `ruleset_plan` gives them. */
const char *nftables_version(const json_t *commands);
/* Whether the kernel's table has those contents, by whichever process. */
bool nftables_holds(const char *version);
/* In one transaction: a packet meets the old rules or the new, and a failure leaves the old. */
bool nftables_replace(const json_t *commands, const char *version, struct err *err);
