/* Sets of completion indexes, as in "1,3-5", kept as ranges in scratch memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed one is empty. */
struct indexes {
    struct index_range {
        int64_t first, last;
    } * ranges; /* rising, with gaps between them */
    size_t count, capacity;
};

/* Leaves out what is malformed, and indexes from `limit` on. */
struct indexes indexes_parse(const char *text, int64_t limit);
const char *indexes_format(const struct indexes *set);

void indexes_add(struct indexes *set, int64_t first, int64_t last);
bool indexes_has(const struct indexes *set, int64_t index);
/* How many lie in [first, last]. */
int64_t indexes_count_in(const struct indexes *set, int64_t first, int64_t last);
int64_t indexes_count(const struct indexes *set);
/* The least index from `from` on that is not in the set. */
int64_t indexes_next_free(const struct indexes *set, int64_t from);
