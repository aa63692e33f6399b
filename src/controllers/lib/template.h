/* Telling pod templates apart. */
#pragma once

#include "base/json.h"

#define TEMPLATE_HASH_LABEL "pod-template-hash"

/* By meaning, and without the label that a Deployment adds. */
bool template_equal(const json_t *a, const json_t *b);
/* Upstream's hash of a revision's bytes, in its letters. */
const char *template_hash(const char *bytes, int64_t collisions);
/* "OWNER-HASH", with the owner's name cut to `limit`. */
const char *template_name(const char *owner, size_t limit, const char *hash);
