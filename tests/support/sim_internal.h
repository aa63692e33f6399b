/* Between sim_node.c and sim_runtime.c. */
#pragma once

#include <stdint.h>

void sim_runtime_reset(uint64_t seed);
/* Drops the calls in flight. */
void sim_runtime_hang_up(void);
