/* Where a snapshot is kept: a file, "-" for stdin or stdout, or an s3:// URL. It may be encrypted
 * there. */
#pragma once

#include "backup/s3.h"
#include "backup/spool.h"

struct location {
    const char *name;
    struct s3_access access;   /* for a URL */
    const json_t *recipients;  /* to encrypt to; NULL or empty for none */
    const char *identity_file; /* or NULL */
};

bool location_is_url(const char *name);
/* Whether a snapshot can be written straight to `name`. */
bool location_is_plain_file(const struct location *location);
/* Otherwise write it to the file of `spool`, and call this. */
bool location_write(const struct location *location, const struct spool *spool, struct err *err);
/* The path of the plain snapshot, or NULL. It opens `spool` if it needs that. A URL with a final
 * slash means the newest backup there. */
const char *location_read(const struct location *location, struct spool *spool, struct err *err);
