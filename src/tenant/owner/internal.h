/* What ownership.c and guard.c share. */
#pragma once

#include "base/clock.h"
#include "tenant/owner/record.h"
#include "tenant/tenant.h"

/* How long a read of the record allows writes. */
#define OWNER_READ_LASTS (3 * SECOND)

struct moment {
    int64_t monotonic, wall; /* the first stands still while the machine is suspended */
};

struct ownership {
    struct tenant *tenant;
    const char *front_key;
    struct owner_candidate candidate;
    const json_t *found;  /* the record as `ownership_check` saw it, or NULL */
    const json_t *record; /* this process's */
    int64_t epoch;
    bool is_owner;

    struct kube_call *read;
    struct moment asked_at, confirmed_at;
    bool was_late;
};

/* Lets the held writes go, once `record` is the host's. */
void ownership_begin(struct tenant *tenant);
