/* A tenant that `sublet serve` runs on this machine, found by its name. */
#pragma once

#include "base/err.h"

/* In scratch memory; what is not known is NULL. */
struct local_tenant {
    const char *data_dir;
    const char *host_kubeconfig, *host_context, *config; /* as its serve was given them */
};

/* Among this user's processes; only the one with `data_dir`, unless that is NULL. Finding none is
 * no error. */
bool local_find(const char *name, const char *data_dir, struct local_tenant *found,
                struct err *err);
