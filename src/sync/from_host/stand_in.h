/* The cluster-wide object that a claim or a snapshot is bound to. It stays on the host, so the
 * tenant gets a stand-in, made from what the host says of the copy.
 *
 * The stand-in is the tenant's handle on that copy. Its policy says whether the copy outlives its
 * original. A copy without an original has a released stand-in, which can be bound again
 * (rebind.h), and whose deletion deletes the copy. */
#pragma once

#include "model/binding.h"
#include "sync/from_host/object.h"
#include "sync/to_host/kind.h"

/* On a copy: the name of its stand-in, where that is not made from its original's UID. */
#define ANNOTATION_STAND_IN NAMES_DOMAIN "/stand-in"
/* On a copy and its stand-in: a token that they share while the policy is Retain. A stand-in that
 * says Delete and lacks the copy's token comes from a store that is older than that choice. */
#define ANNOTATION_RETAINED NAMES_DOMAIN "/retained"
/* On a released stand-in: the UID of the copy's last original. */
#define ANNOTATION_RELEASED NAMES_DOMAIN "/released-by"

#define STAND_IN_ROLE "stand-in"
#define STAND_IN_DRIVER "stand-in." NAMES_DOMAIN

struct stand_in_kind {
    const struct resource *resource, *classes;
    const char *prefix; /* of a stand-in's name, before its original's UID */
    /* Paths. */
    const char *binding;    /* at which an original, or its copy, names what it is bound to */
    const char *class_name; /* in a copy */
    const char *reference;  /* at which a stand-in names its original */
    const char *policy;     /* Delete or Retain, in a stand-in */
    const char *driver;     /* in a stand-in, which keeps the one that it was made with */
    /* All but the reference and the policy. */
    void (*describe)(const struct syncer *syncer, json_t *stand_in, const json_t *original,
                     const json_t *copy);
    /* The one of these stand-ins, which no original holds, that `original` binds to; or NULL. */
    json_t *(*choose)(const json_t *stand_ins, const json_t *original);
};

struct stand_ins {
    const struct to_host *to_host;
    const struct stand_in_kind *kind;
    struct from_host_target target;
    struct reconciler *reconciler;
    struct cache_index *originals, *copies; /* by the name of their stand-in */
};

/* `kind` is static. Call `rebind_start` next. */
void stand_ins_start(struct to_host *to_host, const struct stand_in_kind *kind);

const char *stand_in_name(const struct to_host *to_host, const json_t *copy);
/* The copy that the stand-in of this name is for, or NULL. Only the host's objects decide that, so
 * a stand-in that the tenant forged leads nowhere. */
json_t *stand_in_copy(const struct to_host *to_host, const char *name);
/* Goes on once there is a stand-in for the original of `translation` to name. */
void stand_in_await(struct plan *plan, const struct translation *translation);

/* These two are false for a kind that has no stand-ins. */
bool stand_in_is_released(const struct to_host *to_host, const json_t *copy);
/* Whether `copy` is to outlive its original. The plan goes on only if the stand-in still says so,
 * and, if true, once it is released. */
bool stand_in_plan_keeping(struct plan *plan, const struct to_host *to_host, const json_t *copy,
                           const json_t *subject);
