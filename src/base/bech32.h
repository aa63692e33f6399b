/* Bech32 (BIP 173), in which age writes its keys. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False unless `text` is `prefix`, a "1", exactly `len` bytes and their checksum. All of it must be
 * in the case of `prefix`. */
bool bech32_decode(const char *text, const char *prefix, uint8_t *bytes, size_t len);
