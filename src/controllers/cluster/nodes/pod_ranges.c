/* Gives each node a part of the pod range. One key plans for all, so no part is given twice. */
#include "controllers/registry.h"
#include "net/cidr.h"

#define TASK "ranges"

struct allocator {
    struct cache *nodes;
    const char *range;
    unsigned prefix;
    uint64_t parts;
};

static const char *part_at(const struct allocator *self, uint64_t index)
{
    return scratch_printf("%s/%u", cidr_address(self->range, index << (32 - self->prefix)),
                          self->prefix);
}

/* A node's range may be of another size, if it was given by hand or under other settings. */
static void mark_taken(const struct allocator *self, const char *range, bool *taken)
{
    struct cidr whole, part;

    if (!cidr_parse(self->range, &whole) || !cidr_parse(range, &part) ||
        (!cidr_contains(self->range, range) && !cidr_contains(range, self->range)))
        return;

    uint64_t address = (uint64_t)part.bytes[0] << 24 | (uint64_t)part.bytes[1] << 16 |
                       (uint64_t)part.bytes[2] << 8 | part.bytes[3];
    uint64_t count = part.bits < self->prefix ? UINT64_C(1) << (self->prefix - part.bits) : 1;
    uint64_t first = (address >> (32 - self->prefix)) / count * count;
    for (uint64_t i = 0; i < count && i < self->parts; i++)
        taken[(first + i) % self->parts] = true;
}

/* Behind the last one in use if there is room: a deleted node's pods may still be running. */
static uint64_t next_free(const struct allocator *self, const bool *taken)
{
    uint64_t index = self->parts;

    while (index && !taken[index - 1])
        index--;
    if (index == self->parts)
        for (index = 0; index < self->parts && taken[index];)
            index++;
    return index;
}

static void plan_ranges(struct plan *plan, void *context, const char *task UNUSED)
{
    const struct allocator *self = context;
    bool *taken = scratch_alloc(self->parts * sizeof *taken);
    json_t *waiting = json_array();

    JS_EACH (key, cache_keys(self->nodes, NULL)) {
        json_t *node = cache_get_fields(self->nodes, js_str(key, ""), "metadata spec");

        JS_EACH (range, js_get(node, "spec.podCIDRs"))
            mark_taken(self, js_str(range, ""), taken);
        if (!js_len(node, "spec.podCIDRs") && !obj_deleting(node))
            json_array_append(waiting, node);
    }
    JS_EACH (node, waiting) {
        uint64_t index = next_free(self, taken);
        json_t *desired = js_copy(node);

        if (index == self->parts) {
            plan_warn(plan, node, "CIDRNotAvailable",
                      "every part of the pod range %s is taken; delete a node, or widen "
                      "privateNodes.podRange",
                      self->range);
            continue;
        }
        taken[index] = true;
        js_set_str(desired, "spec.podCIDR", part_at(self, index));
        js_append(desired, "spec.podCIDRs", js_string(part_at(self, index)));
        plan_update(plan, self->nodes, node, desired, .owned = "spec.podCIDR spec.podCIDRs",
                    .optional = true);
    }
}

static void on_node(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (!scan_get(event->after, "spec.podCIDRs").len)
        reconciler_enqueue(reconciler, TASK);
}

void pod_ranges_start(const struct controllers *controllers)
{
    struct allocator *self = executor_alloc(controllers->executor, sizeof *self);
    struct cidr whole = {0};

    self->nodes = cluster_cache(controllers->tenant, &RES_NODES);
    self->range = js_str(controllers->config, "privateNodes.podRange");
    self->prefix = (unsigned)js_int(controllers->config, "privateNodes.nodePrefix");
    cidr_parse(self->range, &whole);
    self->parts = UINT64_C(1) << (self->prefix - whole.bits);
    reconciler_watch(reconciler_new(controllers->executor, "cidrAllocator", plan_ranges, self),
                     self->nodes, on_node);
}
