/* The state that a restore replaces, and the folder in which the last few are kept. */
#pragma once

#include "tenant/state/snapshot.h"

enum {
    REPLACED_KEPT = 3
};

struct replaced {
    enum {
        REPLACED_NOTHING,
        REPLACED_STATE,
        REPLACED_DAMAGE, /* no snapshot can be taken, so the files are kept as they are */
    } kind;
    struct snapshot_source source;
    struct snapshot_summary summary; /* of REPLACED_STATE */
    const char *saved;               /* its path, once `replaced_save` has kept it */
};

/* Reads what a restore into the storage `target` would replace. `stand_in` has the folder, and the
 * keys and settings to save with state in etcd of which the folder knows nothing. */
bool replaced_survey(struct replaced *replaced, const struct snapshot_source *stand_in,
                     const json_t *target, struct err *err);
/* Durably. It keeps no state that is the same as `incoming`, so a repeated restore adds nothing. */
bool replaced_save(struct replaced *replaced, const struct contents *incoming, struct err *err);
/* Before an undo: until it has finished, `replaced_find` gives that `file` again. */
bool replaced_begin_undo(const struct datadir *dir, const char *file, struct err *err);
/* After a restore that has finished. */
void replaced_finish(const struct datadir *dir);
/* After one that has failed, and left the state as it was. */
void replaced_abandon(const struct replaced *replaced);

/* The snapshot of the state before the last `back` restores. */
const char *replaced_find(const char *data_dir, int64_t back, struct err *err);
