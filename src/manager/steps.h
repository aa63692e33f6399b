/* Carries out the plans of admin/lifecycle.h for the manager. */
#pragma once

#include "admin/lifecycle.h"
#include "manager/caches.h"

struct steps {
    const struct caches *caches;
    struct lifecycle tenant;
    const json_t *subject;
    int64_t since; /* when a deletion began */
    /* Plans a STEP_PUT, and says whether that writes. Only `apply_plan` needs it. */
    bool (*put)(struct plan *plan, const struct steps *steps, const struct lifecycle_step *step);
    /* Plans on. Where the host failed a read or a deletion, the diagnosis is
     * STEPS_REFUSED. It is not called if the host did not answer. */
    void (*then)(struct plan *plan, struct steps *steps, const struct lifecycle_plan *result);
    void *arg;
    bool writes; /* for `then`: to what the caches hold, so another plan follows */
};

#define STEPS_REFUSED "HostRefused"

/* It also plans again later, for as long as something is under way that no watch here reports. */
void steps_plan(struct plan *plan, host_check_fn *planner, struct steps steps);
/* Runs `delete_plan`, for as long as it takes. */
void steps_delete(struct plan *plan, struct steps steps);
/* Whether the tenant in that namespace was made to be retained. */
bool steps_is_retained(const struct caches *caches, const char *namespace);
