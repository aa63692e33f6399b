#pragma once

#include "sync/syncer.h"

struct pod_facts {
    const json_t *pod;
    const json_t *copy; /* its last known state; NULL if there is none */
    bool copy_is_gone;
    bool spec_is_applied;       /* the copy has every change of the pod's spec */
    const char *refusal;        /* why the copy cannot be made, or NULL */
    const char *resize_problem; /* why its resources cannot be changed, or NULL */
};

/* Whether the host ends a pod that the tenant wanted to go on. */
bool pod_is_disrupted(const struct pod_facts *facts);

/* The pod with the status that it should have, whether it is waiting, live or terminating. */
json_t *pod_with_status(const struct syncer *syncer, const struct pod_facts *facts);

/* The copy with the conditions that go down: those of the pod's readiness gates. */
json_t *pod_copy_with_gates(const struct pod_facts *facts);
