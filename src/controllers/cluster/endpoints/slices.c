#include "controllers/cluster/endpoints/slices.h"

#include "controllers/cluster/endpoints/backends.h"
#include "controllers/lib/pods.h"
#include "model/endpoint_labels.h"
#include "reconcile/diff.h"

enum {
    WRITES_PER_PLAN = 8
};

/* A group is {family, ports, waiting}, where `waiting` maps the ID of each endpoint that has no
 * slice yet to its JSON text: a tree for each of thousands would take ten times the memory. */
struct slot {
    struct slot *next;
    const char *key;    /* NULL for a slice that is yet to be made */
    const char *family; /* which cannot change */
    const json_t *group;
    json_t *lines;
    bool changed, is_placeholder;
    bool is_stray; /* of an earlier owner of that name */
};

static const char *place(const char *service_key, const char *manager)
{
    return scratch_printf("%s %s", service_key, manager);
}

static void index_slice(const json_t *slice, json_t *places)
{
    const char *service = obj_label(slice, LABEL_SERVICE_NAME),
               *manager = obj_label(slice, LABEL_SLICE_MANAGER);

    if (service && manager && !obj_deleting(slice))
        js_add_str(places, place(key_join(obj_namespace(slice), service), manager));
}

struct cache *slices_cache(struct cluster *tenant)
{
    struct cache *cache = cluster_cache(tenant, &RES_ENDPOINT_SLICES);

    cache_index(cache, index_slice);
    return cache;
}

void slices_enqueue(struct reconciler *reconciler, void *manager, struct cache_event *event)
{
    const struct span states[] = {event->before, event->after};

    for (size_t i = 0; i < COUNT(states); i++) {
        struct span labels = scan_get(states[i], "metadata.labels");

        if (scan_is(scan_field(labels, LABEL_SLICE_MANAGER), "", manager))
            reconciler_enqueue(reconciler,
                               key_join(key_namespace(event->key),
                                        scan_str(scan_field(labels, LABEL_SERVICE_NAME), "")));
    }
}

static const char *group_id(const char *family, const json_t *ports)
{
    json_t *sorted = json_array();

    json_array_extend(sorted, (json_t *)ports);
    js_sort_by(sorted, "name");
    return scratch_printf("%s %s", family, js_dump(sorted));
}

static const char *endpoint_id(const json_t *endpoint)
{
    return scratch_printf("%s %s", js_dump(js_get(endpoint, "addresses")),
                          js_str(endpoint, "targetRef.uid"));
}

void slices_begin(struct slices *slices)
{
    slices->arena = scratch_arena();
    slices->groups = json_object();
}

static json_t *ensure_group(struct slices *slices, const char *family, const json_t *ports)
{
    const char *id = group_id(family, ports);
    SCRATCH_IN(slices->arena);

    if (!json_object_get(slices->groups, id))
        json_object_set(slices->groups, id,
                        json_pack("{ss so* s{}}", "family", family, "ports",
                                  json_array_size(ports) ? js_copy(ports) : NULL, "waiting"));
    return json_object_get(slices->groups, id);
}

void slices_add(struct slices *slices, const char *family, const json_t *ports,
                const json_t *endpoint)
{
    json_t *waiting = js_get(ensure_group(slices, family, ports), "waiting");
    const char *id = endpoint_id(endpoint), *line = js_dump(endpoint);
    SCRATCH_IN(slices->arena);

    if (!json_object_get(waiting, id))
        json_object_set(waiting, id, js_string(line));
}

void slices_add_placeholder(struct slices *slices, const char *family)
{
    JS_EACH_KEY (id, group, slices->groups)
        if (js_is(group, "family", family))
            return;

    json_t *group = ensure_group(slices, family, NULL);
    SCRATCH_IN(slices->arena);
    js_set(group, "placeholder", json_true());
}

static json_t *wanted_labels(const struct slices *slices)
{
    return js_union(slices->labels,
                    json_pack("{ss ss}", LABEL_SERVICE_NAME, obj_name(slices->owner),
                              LABEL_SLICE_MANAGER, slices->manager));
}

static bool has_wanted_metadata(const struct slices *slices, const json_t *slice)
{
    const json_t *annotations = js_get(slice, "metadata.annotations");

    return diff_equal(js_get(slice, "metadata.labels"), wanted_labels(slices)) &&
           (!slices->annotations ||
            diff_equal(annotations ? annotations : json_object(), slices->annotations));
}

/* Takes the endpoints that this slice holds out of their group's waiting list. */
static void read_slot(const struct slices *slices, struct slot *slot)
{
    SCRATCH;
    json_t *slice = cache_get(slices->cache, slot->key);

    slot->is_stray = !js_is(obj_controller(slice), "uid", obj_uid(slices->owner));
    if (slot->is_stray)
        return;
    slot->group = json_object_get(slices->groups, group_id(slot->family, js_get(slice, "ports")));
    slot->changed = !has_wanted_metadata(slices, slice);
    JS_EACH (endpoint, js_get(slice, "endpoints")) {
        json_t *waiting = js_get(slot->group, "waiting");
        const char *id = endpoint_id(endpoint);
        const char *line = json_string_value(json_object_get(waiting, id));

        slot->changed |= !text_eq(line, js_dump(endpoint));

        SCRATCH_IN(slices->arena);
        if (line) {
            js_add_str(slot->lines, line);
            json_object_del(waiting, id);
        }
    }
}

static struct slot *add_slot(struct slot **slots, const char *key, const char *family)
{
    while (*slots)
        slots = &(*slots)->next;
    return *slots = SCRATCH_NEW(struct slot, .key = key, .family = family, .lines = json_array());
}

static void fill(struct slot *slot, const json_t *group, size_t capacity)
{
    json_t *waiting = js_get(group, "waiting");

    slot->changed |= slot->group != group;
    slot->group = group;
    while (json_object_size(waiting) && json_array_size(slot->lines) < capacity) {
        void *first = json_object_iter(waiting);

        js_add_str(slot->lines, js_str(json_object_iter_value(first), ""));
        json_object_del(waiting, json_object_iter_key(first));
        slot->changed = true;
    }
}

/* In order of preference: a slice of the group that is written anyway, one with room, an empty one
 * of the family, and a new one. */
static struct slot *slot_with_room(struct slot **slots, const json_t *group, size_t capacity)
{
    struct slot *best = NULL;
    int best_rank = 0;

    for (struct slot *slot = *slots; slot; slot = slot->next) {
        size_t size = json_array_size(slot->lines);
        int rank = slot->group == group ? 2 + slot->changed : !size;

        if (!slot->is_stray && js_is(group, "family", slot->family) && size < capacity &&
            rank > best_rank) {
            best = slot;
            best_rank = rank;
        }
    }
    return best ? best : add_slot(slots, NULL, js_str(group, "family"));
}

static void keep_placeholder(struct slot **slots, const json_t *group)
{
    struct slot *chosen = NULL;

    for (struct slot *slot = *slots; slot; slot = slot->next)
        if (!slot->is_stray && js_is(group, "family", slot->family) &&
            (!chosen || slot->group == group))
            chosen = slot;
    if (!chosen)
        chosen = add_slot(slots, NULL, js_str(group, "family"));
    fill(chosen, group, 0);
    chosen->is_placeholder = true;
}

static void plan_write(struct plan *plan, const struct slices *slices, const struct slot *slot)
{
    const json_t *current = slot->key ? cache_get(slices->cache, slot->key) : NULL;
    const json_t *annotations =
        slices->annotations ? slices->annotations : js_get(current, "metadata.annotations");
    json_t *desired = obj_new(&RES_ENDPOINT_SLICES, obj_namespace(slices->owner), NULL);
    const struct action_options options = {
        .owned = "metadata.labels metadata.annotations ports endpoints",
        .subject = slices->owner,
        .reason = "FailedToUpdateEndpointSlices",
    };

    js_set(desired, "metadata.labels", wanted_labels(slices));
    js_set(desired, "metadata.annotations", js_copy(annotations));
    if (slices->changed_at)
        obj_set_annotation(desired, TRIGGER_TIME, clock_format(slices->changed_at));
    js_copy_fields(desired, slot->group, "ports");
    JS_EACH (line, slot->lines)
        js_append(desired, "endpoints", js_parse(js_str(line, ""), json_string_length(line), NULL));
    if (current) {
        plan_update_with(plan, slices->cache, current, desired, &options);
        return;
    }
    js_set_str(desired, "metadata.generateName", scratch_printf("%s-", obj_name(slices->owner)));
    js_set_str(desired, "addressType", slot->family);
    obj_set_controller(desired, slices->owner);
    plan_create_with(plan, slices->cache, desired, &options);
}

static bool is_wanted(const struct slot *slot)
{
    return slot->is_placeholder || json_array_size(slot->lines);
}

void slices_plan(struct plan *plan, const struct slices *slices, const char *key)
{
    struct slot *slots = NULL;
    size_t writes = 0;

    JS_EACH (name, cache_index_keys(cache_index(slices->cache, index_slice),
                                    place(key, slices->manager))) {
        const char *family = scan_str(cache_peek(slices->cache, js_str(name, "")), "addressType");

        read_slot(slices, add_slot(&slots, js_str(name, ""), family));
    }
    JS_EACH_KEY (id, group, slices->groups) {
        if (js_bool(group, "placeholder"))
            keep_placeholder(&slots, group);
        while (js_len(group, "waiting"))
            fill(slot_with_room(&slots, group, slices->capacity), group, slices->capacity);
    }
    for (const struct slot *slot = slots; slot; slot = slot->next)
        if (is_wanted(slot) && slot->changed && (slot->key || !obj_deleting(slices->owner)) &&
            writes++ < WRITES_PER_PLAN)
            plan_write(plan, slices, slot);
    /* Last, so that an endpoint that moves is never missing. */
    for (const struct slot *slot = slots; slot && writes <= WRITES_PER_PLAN; slot = slot->next)
        if (!is_wanted(slot))
            plan_delete(plan, slices->cache, pods_stub(slices->cache, slot->key));
}
