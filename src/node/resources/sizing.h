/* From requests and limits to what the kernel is told, in the fields of cri.proto's Resources. A
 * limit that is absent is none. */
#pragma once

#include "base/json.h"

enum {
    CPU_PERIOD = 100000, /* microseconds */
    MIN_SHARES = 2
};

/* What cgroup v2 has in place of shares. */
int64_t sizing_weight(int64_t shares);
/* The reverse, as nearly as it can be told. */
int64_t sizing_shares(int64_t weight);

json_t *sizing_of_amounts(const json_t *requests, const json_t *limits);
json_t *sizing_of_pod(const json_t *pod);
json_t *sizing_of_container(const json_t *pod, const json_t *container, int64_t machine_memory);
/* Loosens each limit of `sizes` to `other`'s. */
void sizing_raise(json_t *sizes, const json_t *other);
