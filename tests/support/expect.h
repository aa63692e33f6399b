/* cmocka, with each test in a scratch scope and with JSON that is short to write. */
#pragma once

#include "base/json.h"
#include "support/seeds.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(function) cmocka_unit_test_setup_teardown(function, test_setup, test_teardown)
int test_setup(void **state);
int test_teardown(void **state);

/* JSON written with ' for ", formatted like printf. */
json_t *J(const char *fmt, ...) PRINTF_LIKE(1, 2);

/* `name` tells the rows of a table apart. `want` is written as for J; NULL is absent. */
#define expect_json(name, got, want) expect_json_at(name, got, want, __FILE__, __LINE__)
#define expect_text(name, got, want) expect_text_at(name, got, want, __FILE__, __LINE__)
#define expect_contains(name, got, part) expect_contains_at(name, got, part, __FILE__, __LINE__)
void expect_json_at(const char *name, const json_t *got, const char *want, const char *file,
                    int line);
void expect_text_at(const char *name, const char *got, const char *want, const char *file,
                    int line);
void expect_contains_at(const char *name, const char *got, const char *part, const char *file,
                        int line);

/* How often `part` stands in `text`. */
size_t count_in(const char *text, const char *part);

/* For property tests: a repeatable number in [0, bound). */
uint32_t seeded_below(uint64_t *seed, uint32_t bound);
