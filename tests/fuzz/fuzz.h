/* What a fuzz target defines. It is linked with libFuzzer, or with replay.c as a plain test. */
#pragma once

#include "base/json.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* A path at which the bytes can be read, until the next call. */
const char *fuzz_file(const uint8_t *bytes, size_t len);
