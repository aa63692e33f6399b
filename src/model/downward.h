/* The downward API's formats. */
#pragma once

#include "base/json.h"

/* What a file of `metadata.labels` or `metadata.annotations` holds: sorted key="value" lines. */
const char *downward_format_map(const json_t *map);
/* The k of "FIELD['k']", or NULL if `field_path` is anything else. */
const char *downward_subscript(const char *field_path, const char *field);
