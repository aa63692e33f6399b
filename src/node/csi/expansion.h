/* Has a driver grow a published volume when its claim waits for that. A node may not watch claims,
 * so it reads one each minute, if the driver expands volumes at all. */
#pragma once

#include "node/csi/volume.h"

/* `users` are the volume's slots for pods, by UID. True if it takes a step. */
bool csi_expansion_plan(struct plan *plan, struct csi_volume *volume, const json_t *users);
void csi_expansion_check_soon(struct csi_volume *volume);

/* The merge patch for a claim after the driver's answer, or NULL if the claim says so already. */
json_t *csi_expansion_patch(const json_t *claim, const char *size, enum grpc_code code,
                            const char *message, int64_t now);
