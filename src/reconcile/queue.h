/* First in, first out within a group; the groups take turns, so a flood in one delays no other. */
#pragma once

#include "base/map.h"

#include <sys/queue.h>

struct queue_item {
    STAILQ_ENTRY(queue_item) link;
};

struct queue {
    struct map groups;
    STAILQ_HEAD(, queue_group) turns;
};

void queue_init(struct queue *queue);
void queue_free(struct queue *queue);
void queue_push(struct queue *queue, const char *group, struct queue_item *item);
/* NULL if it is empty. */
struct queue_item *queue_pop(struct queue *queue);
bool queue_is_empty(const struct queue *queue);
