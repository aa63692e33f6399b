/* What vertical autoscalers remember. It outlasts sleep, during which they go on measuring. */
#pragma once

#include "controllers/autoscale/usage.h"

/* A zeroed one is empty. */
struct vpa_memories {
    struct map by_key; /* of struct vpa_memory */
    int64_t interval;
};

void vpa_memories_clear(struct vpa_memories *memories);
/* Keeps only those that are to measure during this sleep. False if there are none. */
bool vpa_memories_fall_asleep(struct vpa_memories *memories);
void vpa_memories_wake(struct vpa_memories *memories);
/* Takes a reading where one is due. True if an autoscaler's status would change. */
bool vpa_memories_observe(struct vpa_memories *memories, const struct usage *usage, int64_t now);
