/* Replaces the state and keys in a data folder with a snapshot's. */
#pragma once

#include "tenant/options.h"
#include "tenant/state/replaced.h"

/* Strings that were not given are NULL. */
struct restore_options {
    const char *file, *data_dir;
    const char *clone_name; /* makes it a clone */
    const char *host_namespace;
    const char *etcd_servers;
    struct etcd_options etcd;
    const json_t *config;
    bool overwrite; /* another tenant's state, in the folder or in etcd */
    bool is_undo;   /* `file` is from `replaced_find` */
    /* As a pod: its settings. `restore_check_room` and the sender have then made the checks. */
    const char *settings_path;
};

/* In scratch memory. */
struct restore_result {
    const char *name;
    struct snapshot_summary snapshot;
    const json_t *replaced_uids; /* see `struct contents`; NULL if there was no readable state */
    const char *saved;           /* where the replaced state is now, or NULL */
    bool was_damaged;
};

/* The tenant must be stopped. */
bool restore_run(const struct restore_options *options, struct restore_result *result,
                 struct err *err);
/* Whether the folder has room to receive that snapshot and restore it. The tenant may be serving.
 */
bool restore_check_room(const char *data_dir, const struct snapshot_summary *snapshot,
                        struct err *err);
