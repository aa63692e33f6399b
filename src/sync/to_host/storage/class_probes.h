/* Finds out whether a StorageClass has a provisioner, with rights in one namespace only.
 *
 * The host marks a claim with its provisioner once it has found no volume for it. So a probe is a
 * claim that no volume can match, from a source that no provisioner knows. It is deleted when it
 * has been marked, or when no claim of the tenant's waits for it. */
#pragma once

#include "sync/to_host/generic.h"

enum probe_answer {
    PROBE_NOT_MADE,
    PROBE_PENDING, /* a new plan is due */
    PROBE_UNANSWERED,
    PROBE_PROVISIONED
};

void class_probes_start(struct to_host *claims);
/* A claim of the class that the host has provisioned already is an answer too. */
enum probe_answer class_probes_answer(struct plan *plan, const struct to_host *claims,
                                      const char *class);
/* Makes the probe for the class of `claim`. */
void class_probes_plan(struct plan *plan, const struct to_host *claims, const json_t *claim);
