#pragma once

#include "base/json.h"

/* A JSON Web Token in scratch memory, signed with a P-256 key. NULL if the key is no such key. */
const char *jwt_sign(const char *key_pem, const json_t *claims);
/* What a token says, unverified; NULL if it is malformed. */
json_t *jwt_claims(const char *token);
/* The base 64 of URLs, without padding, in scratch memory. */
const char *jwt_base64url(const void *bytes, size_t len);
