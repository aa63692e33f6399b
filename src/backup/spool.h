/* A private temporary file, for a kubeconfig, or a snapshot that passes through stdin or stdout. */
#pragma once

#include "base/err.h"

struct spool {
    const char *folder, *file; /* in scratch memory */
};

#define AUTO_SPOOL __attribute__((cleanup(spool_remove)))

/* Makes the folder, in TMPDIR, but not the file. */
bool spool_open(struct spool *spool, struct err *err);
void spool_remove(struct spool *spool);
