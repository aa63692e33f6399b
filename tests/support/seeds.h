/* Which seeds, and which tests, a unit test program plays.
 *
 * SUBLET_UNIT_SEEDS=17 or =1-5000 replaces the range of every seeded test, and SUBLET_UNIT_TESTS
 * picks tests by name, with * and ?. A test that fails says at which seed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A loop from `first` to `last`, both included, unless the environment gives another range. */
#define EACH_SEED(seed, first, last)                                                               \
    for (uint64_t seed = seeds_first(first); seeds_enter(seed, last); (seed)++)

/* By itself, for a test that draws all its cases from one seed. */
uint64_t seeds_first(uint64_t usual);
bool seeds_enter(uint64_t seed, uint64_t usual_last);
/* After each test: names the seed of a loop that did not reach its end. */
void seeds_report(void);
