/* Hashes that are the same in every run and every release, and randomness. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Of SHA-256 over the strings, each followed by a NUL. The list ends with NULL. */
uint64_t digest_number(const char *first, ...) __attribute__((sentinel));
/* The same hash as `len` (at most 51) digits of lower-case base 32, in scratch memory. */
const char *digest_text(size_t len, const char *first, ...) __attribute__((sentinel));
/* Of the text alone, in hexadecimal as other programs write it; in scratch memory. */
const char *digest_sha256(const char *text);

void random_bytes(void *bytes, size_t len);
/* In [0, bound). */
uint64_t random_below(uint64_t bound);
/* Of version 4, in scratch memory. */
const char *random_uuid(void);
