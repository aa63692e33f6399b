#include "reconcile/queue.h"

#include "base/alloc.h"

struct queue_group {
    STAILQ_ENTRY(queue_group) link;
    STAILQ_HEAD(, queue_item) items;
    const char *name;
};

void queue_init(struct queue *queue)
{
    queue->groups = (struct map){0};
    STAILQ_INIT(&queue->turns);
}

void queue_free(struct queue *queue)
{
    map_clear(&queue->groups, free);
    STAILQ_INIT(&queue->turns);
}

void queue_push(struct queue *queue, const char *group_name, struct queue_item *item)
{
    struct map_entry *slot = map_entry(&queue->groups, group_name);
    struct queue_group *group = slot->value;

    if (!group) {
        slot->value = group = NEW(struct queue_group);
        group->name = slot->key;
        STAILQ_INIT(&group->items);
        STAILQ_INSERT_TAIL(&queue->turns, group, link);
    }
    STAILQ_INSERT_TAIL(&group->items, item, link);
}

struct queue_item *queue_pop(struct queue *queue)
{
    struct queue_group *group = STAILQ_FIRST(&queue->turns);

    if (!group)
        return NULL;

    struct queue_item *item = STAILQ_FIRST(&group->items);
    STAILQ_REMOVE_HEAD(&group->items, link);
    STAILQ_REMOVE_HEAD(&queue->turns, link);
    if (STAILQ_EMPTY(&group->items))
        free(map_remove(&queue->groups, group->name));
    else
        STAILQ_INSERT_TAIL(&queue->turns, group, link);
    return item;
}

bool queue_is_empty(const struct queue *queue)
{
    return STAILQ_EMPTY(&queue->turns);
}
