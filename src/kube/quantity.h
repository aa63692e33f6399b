/* Resource quantities such as "250m", "1.5Gi" and "1e3". */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define QUANTITY_UNIT 1000000000

enum quantity_style {
    QUANTITY_DECIMAL,
    QUANTITY_BINARY,
    QUANTITY_EXPONENT
};

struct quantity {
    __int128 nanos; /* rounded away from zero, and capped near 10^27 units */
    enum quantity_style style;
};

/* Of a quantity in JSON, which is a string or a number. */
const char *quantity_text(const json_t *value);
bool quantity_parse(const char *text, struct quantity *quantity);
/* By value. Text that is no quantity equals nothing. */
bool quantity_equal(const char *a, const char *b);
/* Whether `a` is more than `b`. Text that is no quantity counts as 0. */
bool quantity_exceeds(const char *a, const char *b);
/* The canonical form that an API server stores, in scratch memory. */
const char *quantity_format(struct quantity quantity);

/* In thousandths, rounded up and capped at 64 bits (8 PiB); 0 for text that is no quantity. */
int64_t quantity_millis(const char *text);
/* Whether it is 0, or `least` bytes or more. To Kubernetes, 500m is half a byte, and never meant.
 */
bool quantity_is_size(const char *text, const char *least);
const char *quantity_from_millis(int64_t millis, enum quantity_style style);
const char *quantity_from_units(int64_t units, enum quantity_style style);
