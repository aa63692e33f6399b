/* What becomes of each key of a vcluster.yaml. One that has no rule, and none below it, has no
 * equal. */
#pragma once

#include "convert/conversion.h"

struct key_rule {
    /* "a.b" and "c d" stand for a.b.c and a.b.d. */
    const char *under, *names;

    void (*translate)(const struct conversion *it); /* or NULL, if it has no equal */
    const char *to;
    const char *advice; /* why it has no equal, or else what its setting needs besides */

    const char
        *usual;      /* values, as JSON with spaces between, that ask for what sublet does anyway */
    bool is_feature; /* a mapping that asks for nothing unless its `enabled` is true */
    /* For a key with rules below it: whether those apply. If not, it has noted why. */
    bool (*opens)(const struct conversion *it);
};

/* In scratch memory. The last has no `names`. */
const struct key_rule *keys_rules(void);
