/* Shows host objects in the tenant, and keeps them current: classes, and what --config chooses. */
#pragma once

#include "sync/from_host/object.h"

struct mirror_kind {
    const struct resource *resource;
    const char *fixed; /* as in `struct from_host_target` */
    bool has_status;
    void (*adapt)(json_t *shown); /* or NULL */
};

struct mirror_source {
    const char *namespace, *name;       /* on the host; no name means all */
    const char *to_namespace, *to_name; /* in the tenant */
    const json_t *only;                 /* names, or "*"; NULL means all */
    const json_t *fallback;             /* objects to show while the host's cannot be read */
};

/* With no source it only removes what an earlier configuration showed. */
struct mirror *mirror_start(struct syncer *syncer, struct mirror_kind kind);
/* Its strings and trees must last as long as the executor. Returns the host cache. */
struct cache *mirror_add(struct mirror *mirror, struct mirror_source is);
