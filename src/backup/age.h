/* Files in the format of age (age-encryption.org/v1), for X25519 keys. The file `to` appears whole
 * or not at all, and for its owner only. */
#pragma once

#include "base/json.h"

bool age_is_encrypted(const char *file);
/* `recipients` is a list of public keys. */
bool age_encrypt(const char *from, const char *to, const json_t *recipients, struct err *err);
/* `identity_file` has private keys, one a line, as age-keygen writes it. */
bool age_decrypt(const char *from, const char *to, const char *identity_file, struct err *err);
