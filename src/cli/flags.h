/* Flags as kubectl takes them: --flag=value, --flag value, -f value, anywhere before "--". */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

/* A table of these ends with a zeroed one. */
struct flag {
    const char *name;
    /* How help shows the value. NULL makes it a switch, which reads "true" when on. */
    const char *placeholder;
    const char *help;
    const char *preset; /* the default, or NULL */
    bool required;
    char letter; /* or 0 */
    bool may_be_empty;
    const char *choices; /* all that it may be, separated by spaces; or NULL */
};

/* A parsed command line. It lives in scratch memory, and points into the words it was made of. */
struct args {
    const struct flag *flags;
    const char **values;
    const char **operands; /* ends with NULL */
    size_t operand_count;
    const char *const *after_dashes; /* what follows "--", or NULL */
    bool wants_help;
};

/* `words` ends with NULL. Failures are ERR_USAGE. */
bool flags_parse(const struct flag *flags, const char *const *words, struct args *args,
                 struct err *err);
/* The value of a flag that is in the table: as given, else its preset, else NULL. */
const char *flags_get(const struct args *args, const char *name);
/* Returns false, with an ERR_USAGE that says what the flag's value should have been. */
bool flags_reject(const struct args *args, const char *name, const char *expected, struct err *err);
/* These leave `*value` alone if the flag has none. `expected` is as above. */
bool flags_duration(const struct args *args, const char *name, int64_t least, int64_t most,
                    const char *expected, int64_t *value, struct err *err);
bool flags_count(const struct args *args, const char *name, int64_t least, int64_t most,
                 int64_t *value, struct err *err);

void flags_describe(const struct flag *flags, struct buf *out);
