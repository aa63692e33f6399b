#include "support/seeds.h"

#include "base/text.h"
#include "support/expect.h"

#include <inttypes.h>
#include <stdio.h>

#define SEEDS_VARIABLE "SUBLET_UNIT_SEEDS"

static bool is_chosen, is_playing;
static int64_t chosen_first, chosen_last;
static uint64_t playing;

static bool choose(const char *range)
{
    SCRATCH;
    const char *rest = range, *first = text_next(&rest, '-'), *last = text_next(&rest, '-');

    return *range != '-' && text_to_int(first, &chosen_first) &&
           text_to_int(last ? last : range, &chosen_last) && !*rest && chosen_first <= chosen_last;
}

__attribute__((constructor)) static void read_environment(void)
{
    const char *range = getenv(SEEDS_VARIABLE);

    cmocka_set_test_filter(getenv("SUBLET_UNIT_TESTS"));
    is_chosen = range && *range;
    if (is_chosen && !choose(range)) {
        fprintf(stderr, SEEDS_VARIABLE " is \"%s\"; give a seed or a range, such as 1-500\n",
                range);
        exit(EXIT_FAILURE);
    }
}

uint64_t seeds_first(uint64_t usual)
{
    return is_chosen ? (uint64_t)chosen_first : usual;
}

bool seeds_enter(uint64_t seed, uint64_t usual_last)
{
    playing = seed;
    is_playing = seed <= (is_chosen ? (uint64_t)chosen_last : usual_last);
    return is_playing;
}

void seeds_report(void)
{
    if (is_playing)
        print_error("to replay: " SEEDS_VARIABLE "=%" PRIu64 "\n", playing);
    is_playing = false;
}
