#pragma once

#include "base/json.h"

/* A JSON Web Token in scratch memory, signed with a P-256 key. NULL if the key is no such key. */
const char *jwt_sign(const char *key_pem, const json_t *claims);

/* For many tokens, since reading a key costs more than signing. NULL if it is no key. */
struct jwt_key *jwt_key_new(const char *key_pem);
/* Takes NULL. */
void jwt_key_free(struct jwt_key *key);
const char *jwt_key_sign(const struct jwt_key *key, const json_t *claims);
/* Whether the token has the very header that this key gives one. */
bool jwt_key_is_named_in(const struct jwt_key *key, const char *token);

/* What a token says, unverified; NULL if it is malformed. */
json_t *jwt_claims(const char *token);
/* The name that the API server gives that key in a token's header. */
const char *jwt_key_id(const char *key_pem);
/* Whether a token in base64, as a Secret has it, names one of the space-separated `key_ids`. Those
 * may be NULL. */
bool jwt_is_stored_with_key(const char *stored, const char *key_ids);
/* The base 64 of URLs, without padding, in scratch memory. */
const char *jwt_base64url(const void *bytes, size_t len);
