/* Lays a wanted object over a stored one. Servers' defaults and other programs' fields stay, and
 * what was wanted before and no longer is goes. The object itself records what was wanted, so a
 * restart knows as much as the process before it. */
#pragma once

#include "base/json.h"

/* A copy of `current` to update to. From an empty `current`, the object to create. */
json_t *overlay_onto(const json_t *current, const json_t *wanted);
