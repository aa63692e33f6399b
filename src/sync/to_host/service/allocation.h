/* Where a request for a Service's addresses and node ports stands. These functions are pure;
 * allocate.c acts on what they say. */
#pragma once

#include "base/clock.h"
#include "base/json.h"

/* How long an admitted create is expected to take until it is stored. */
#define ALLOCATION_STORE_TIME (2 * SECOND)
/* How long a request waits for the copy to lose what an earlier try was given. */
#define ALLOCATION_UNDO_TIME (10 * SECOND)

enum allocation_state {
    ALLOCATION_AWAITS_RELEASE, /* what it asks for is taken, but may just have been given up */
    ALLOCATION_REFUSED,        /* by the host */
    ALLOCATION_COPY_FOREIGN,   /* sublet did not make the host's Service of that name */
    ALLOCATION_DONE,           /* the copy has the values to answer with */
    ALLOCATION_OUT_OF_RANGE,   /* the host chose an address that the tenant cannot hold */
    ALLOCATION_DRY_RUN,        /* the host is yet to be asked */
    ALLOCATION_DUPLICATE,      /* a create of a name that the tenant has */
    ALLOCATION_COPY_BUSY,      /* it is being deleted, or another request is not settled */
    ALLOCATION_IN_REPAIR,      /* repair.c is bringing the Service and its copy together */
    ALLOCATION_COPY_UNFIT,     /* a leftover that no update can make fit */
    ALLOCATION_TO_WRITE,       /* the copy is to be created or updated */
};

struct allocation {
    const char *id; /* of the request */
    int64_t now;
    const json_t *service; /* as the request would have it */
    /* NULL if absent: what the request replaces, the tenant's Service, and the host's. */
    const json_t *old, *namesake, *copy;
    bool dry_run, refused, may_be_released, copy_is_foreign, copy_is_in_range;
};

enum allocation_state allocation_decide(const struct allocation *is);

/* An update may leave out what is allocated; the API server restores it after admission. */
json_t *allocation_keep(const json_t *object, const json_t *old);
/* Whatever only gives something back can wait until the tenant has stored it. */
bool allocation_needs_host(const json_t *service, const json_t *old);
/* Whether the two have an address or a node port in common. */
bool allocation_is_shared(const json_t *service, const json_t *other);
