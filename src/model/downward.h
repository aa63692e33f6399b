/* The downward API's values and formats. */
#pragma once

#include "base/json.h"

/* What a file of `metadata.labels` or `metadata.annotations` holds: sorted key="value" lines. */
const char *downward_format_map(const json_t *map);
/* The k of "FIELD['k']", or NULL if `field_path` is anything else. */
const char *downward_subscript(const char *field_path, const char *field);
/* What a `fieldRef` yields; NULL for a path that pods do not offer. */
const char *downward_field(const json_t *pod, const char *field_path);
/* What a `resourceFieldRef` yields for `container`; NULL if it is malformed. A limit that the
 * container lacks is the pod's, or else the node's `allocatable`. */
const char *downward_resource(const json_t *pod, const json_t *container, const json_t *reference,
                              const json_t *allocatable);
