/* Writes that look like loops, and that a healthy cluster makes by design. */
#pragma once

#include "inspect/changes.h"

/* Whether a kind's objects exist to be rewritten, so that they need no watching. */
bool routine_is_kind(const char *id);
bool routine_covers(const json_t *object, const struct change *change);
/* Whether it is a count of pods in a status, which servers leave out when it falls to 0. */
bool routine_is_count(const struct change *change);
