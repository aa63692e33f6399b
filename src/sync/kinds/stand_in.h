/* The cluster-wide object that a claim or a snapshot is bound to. It stays on the host, so the
 * tenant gets a stand-in, made from what the host says of the copy. */
#pragma once

#include "sync/kinds/down.h"

struct stand_in_kind {
    const struct resource *resource;
    const char *binding; /* the path at which an original, or its copy, names what it is bound to */
    const char *prefix;  /* of a stand-in's name, before its original's UID */
    const char *fixed;   /* as in `struct showing` */
    void (*describe)(const struct syncer *syncer, json_t *stand_in, const json_t *original,
                     const json_t *copy);
};

/* `kind` is static. */
void stand_ins_start(struct down *down, const struct stand_in_kind *kind);
const char *stand_in_name(const struct stand_in_kind *kind, const json_t *original);
/* Goes on once there is a stand-in for `original` to name. */
void stand_in_await(struct plan *plan, const struct down *down, const struct stand_in_kind *kind,
                    const json_t *original);

#define STAND_IN_DRIVER "stand-in." NAMES_DOMAIN
