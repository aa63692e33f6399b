/* What planners (plan.h) hand to the executor. */
#pragma once

#include "base/clock.h"
#include "kube/cluster.h"

struct kube_reply;
struct reconciler;

struct plan {
    int64_t now;
    struct run *run;
};

/* Given as trailing arguments: plan_create(plan, cache, pod, .subject = owner). */
struct action_options {
    const char *subresource;
    const char *accept; /* of a request, if not plain JSON */
    /* Paths, separated by spaces. An update looks at nothing else of `desired`. A create learns
     * what the server adds there, so that a later update does not try to take it away. */
    const char *owned;
    /* Of a create: paths whose later updates keep what others add, so only rewrites are learned. */
    const char *overlaid;
    const char *set_once; /* paths that keep their stored value once they have one */
    bool verbatim;        /* the conditions are a copy: leave their times alone */
    bool shared;          /* another program rightly writes these fields too: no breaker */
    bool replace;         /* PUT, for subresources that take no patch */
    bool without_null;    /* PUT where a patch would need `null`, which old servers refuse */

    bool dry_run;
    const json_t *delete_options; /* gracePeriodSeconds, propagationPolicy */
    bool if_unchanged;            /* delete only the resourceVersion that was read */

    bool alongside;  /* starts with the action before it, and does not depend on it */
    bool optional;   /* later actions run even if this one fails */
    bool background; /* of a request, as in kube/client.h; other actions follow their cache */

    /* The tenant's object on which a refusal is shown; by default the one written, if it is the
     * tenant's. And the Event's reason; by default HostRefused or Failed<Verb>. */
    const json_t *subject;
    const char *reason;
    const char *preface; /* the start of that Event's message */
    bool silent;         /* show no refusal */

    /* Plans on from a successful reply. What it adds runs next. `arg` may be scratch memory. */
    void (*then)(struct plan *plan, void *arg, json_t *reply);
    /* Likewise for a request whose reply may be too large to parse. The bytes are lent. */
    void (*then_scan)(struct plan *plan, void *arg, struct span reply);
    /* Of a request, instead of `then`: plans on from any answer, or from the lack of one. The
     * request is neither retried nor reported. */
    void (*answered)(struct plan *plan, void *arg, const struct kube_reply *reply);
    void *arg;
};

/* See `plan_operate`. */
struct operation {
    const char *name;
    bool (*perform)(void *target, const json_t *details, struct err *err);
};
