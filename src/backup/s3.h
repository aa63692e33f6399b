/* The objects of a bucket, by URLs of the form s3://BUCKET/KEY, in which the key is not escaped.
 * These calls wait, and try again after what may pass. */
#pragma once

#include "backup/s3_access.h"

#define S3_SCHEME "s3://"

/* The object appears whole or not at all. */
bool s3_put(const struct s3_access *access, const char *url, const char *file, struct err *err);
bool s3_get(const struct s3_access *access, const char *url, const char *file, struct err *err);
bool s3_delete(const struct s3_access *access, const char *url, struct err *err);
/* The `url` and `size` of each object whose URL starts with this. */
json_t *s3_list(const struct s3_access *access, const char *url, struct err *err);

/* The HTTP address of an object or a bucket. */
const char *s3_address(const struct s3_access *access, const char *url);
