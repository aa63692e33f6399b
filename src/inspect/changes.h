/* What one write did to an object, field by field. The executor's comparison hides differences
 * without meaning; this one names them. Everything is in scratch memory. */
#pragma once

#include "base/json.h"

enum change_kind {
    CHANGE_VALUE, /* also an addition or a removal */
    CHANGE_TIME,
    CHANGE_VERSION,
    CHANGE_ORDER,
};

/* A member of an object, or with `item` an item of a list. */
struct place {
    const struct place *parent;
    const char *key; /* of an item: its name or index; "" if it is known by its value alone */
    const json_t *item;
};

struct change {
    struct change *next;
    enum change_kind kind;
    const struct place *at;
    const json_t *before, *after; /* NULL where absent */
};

/* Leaves out what moves with any write: resourceVersion, managedFields and generations. */
struct change *changes_between(const json_t *before, const json_t *after, int64_t now);

/* Such as "status.conditions[Ready].lastProbeTime". It holds no value but an item's name. */
const char *changes_path(const struct place *at);
/* The same for values that differ only in times, resourceVersions or order; 0 for NULL. */
uint64_t changes_essence(const json_t *value, int64_t now);
/* The field manager that owns the place, or NULL. */
const char *changes_owner(const json_t *object, const struct place *at);
