#include "controllers/autoscale/vpa/memories.h"

#include "controllers/autoscale/vpa/internal.h"
#include "model/condition.h"

void vpa_memory_free(void *arg)
{
    struct vpa_memory *memory = arg;

    if (!memory)
        return;
    timer_stop(&memory->timer);
    free(memory->key);
    free(memory->uid);
    free(memory->selector);
    free(memory->steady);
    map_clear(&memory->histories, free);
    free(memory);
}

void vpa_memories_clear(struct vpa_memories *memories)
{
    map_clear(&memories->by_key, vpa_memory_free);
}

void vpa_note_steady(const struct vpa_round *round)
{
    json_t *containers = json_object();

    JS_EACH (key, round->pod_keys) {
        const json_t *pod = cache_get_fields(round->self->pods, js_str(key, ""), "spec.containers");

        JS_EACH (container, js_get(pod, "spec.containers"))
            json_object_set(
                containers,
                usage_container_key(round->self->usage, js_str(key, ""), js_str(container, "name")),
                js_get(container, "name"));
    }
    xreplace(&round->memory->steady,
             js_dump(json_pack("{so so}", "autoscaler", js_pick(round->autoscaler, "spec status"),
                               "containers", containers)));
}

bool vpa_memories_fall_asleep(struct vpa_memories *memories)
{
    MAP_EACH (slot, &memories->by_key)
        if (!((const struct vpa_memory *)slot->value)->steady)
            vpa_memory_free(map_remove(&memories->by_key, slot->key));
    return memories->by_key.count > 0;
}

/* Each has a round at once, since anything may have changed. */
void vpa_memories_wake(struct vpa_memories *memories)
{
    MAP_EACH (slot, &memories->by_key) {
        struct vpa_memory *memory = slot->value;

        memory->next_round = 0;
        xreplace(&memory->steady, NULL);
    }
}

static bool would_change(struct vpa_memory *memory, const struct usage *usage, int64_t now)
{
    SCRATCH;
    const json_t *steady = js_parse_text(memory->steady),
                 *autoscaler = js_get(steady, "autoscaler");
    const struct vpa_round round = {.memory = memory, autoscaler, js_copy(autoscaler), .now = now};
    bool was_unavailable = condition_is_true(autoscaler, "UsageUnavailable");

    memory->failed_readings = usage_error(usage) ? memory->failed_readings + 1 : 0;
    if (usage_error(usage))
        return !was_unavailable && memory->failed_readings >= VPA_FAILURES_BEFORE_CONDITION;
    JS_EACH_KEY (key, name, js_get(steady, "containers"))
        vpa_observe_container(&round, js_str(name, ""), usage, key);
    vpa_recommend(&round);
    return was_unavailable || !json_equal(round.desired, autoscaler);
}

bool vpa_memories_observe(struct vpa_memories *memories, const struct usage *usage, int64_t now)
{
    bool any_changes = false;

    MAP_EACH (slot, &memories->by_key) {
        struct vpa_memory *memory = slot->value;

        if (now < memory->next_round)
            continue;
        memory->next_round = now + memories->interval;
        any_changes |= would_change(memory, usage, now);
    }
    return any_changes;
}
