/* Deletes objects whose owners are gone, and carries out orphaning and foreground deletion.
 * A task is "NAMESPACE/KIND/NAME", where the namespace may be empty. */
#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"
#include "kube/well_known.h"
#include "reconcile/finalizer.h"

#include <string.h>

#define ORPHAN "orphan"
#define FOREGROUND "foregroundDeletion"

enum {
    ORPHANS_PER_PLAN = 32
};

struct collector {
    struct all_caches *caches;
    struct reconciler *reconciler;
    struct map owners;  /* by UID, and only those that something refers to */
    struct map leaving; /* UID -> task, of the objects that wait for one of our finalizers */
};

struct owner {
    struct map dependents; /* task -> non-NULL if it blocks the owner's deletion */
    bool seen_deleted;
};

struct place {
    const struct kind_cache *kind_cache;
    const char *key;
};

enum owner_state {
    OWNER_PRESENT,
    OWNER_WAITING, /* for its dependents to go */
    OWNER_MISSING, /* from the cache, which proves nothing */
    OWNER_GONE,    /* with its kind */
    OWNER_UNKNOWN,
    OWNER_INVALID,
    OWNER_STATES
};

static const char *task_of(struct place place)
{
    return scratch_printf("%s/%s/%s", key_namespace(place.key), place.kind_cache->id,
                          key_name(place.key));
}

static struct place place_of(const struct collector *self, const char *task)
{
    const char *rest = key_name(task);

    return (struct place){all_caches_get(self->caches, key_namespace(rest)),
                          key_join(key_namespace(task), key_name(rest))};
}

static struct span metadata_at(struct place place)
{
    return place.kind_cache ? scan_get(cache_peek(place.kind_cache->cache, place.key), "metadata")
                            : (struct span){0};
}

static bool awaits(struct span metadata, const char *finalizer)
{
    return scan_get(metadata, "deletionTimestamp").len &&
           js_find(scan_tree(metadata, "finalizers"), "", finalizer);
}

static enum owner_state find_owner(const struct collector *self, const char *namespace,
                                   struct span reference, struct place *place)
{
    const struct kind *kind =
        catalog_find(all_caches_catalog(self->caches), scan_str(reference, "apiVersion"),
                     scan_str(reference, "kind"));
    const char *uid = scan_str(reference, "uid"), *name = scan_str(reference, "name");

    *place = (struct place){kind ? all_caches_get(self->caches, kind->id) : NULL, name};
    if (!kind) {
        const struct owner *owner = map_get(&self->owners, uid);

        return owner && owner->seen_deleted ? OWNER_GONE : OWNER_UNKNOWN;
    }
    if (kind->resource.namespaced && !*namespace)
        return OWNER_INVALID;
    /* A name that no object can have would be read as another path. */
    if (!place->kind_cache || strpbrk(name, "/%") || text_among(name, ". .."))
        return OWNER_UNKNOWN;
    if (kind->resource.namespaced)
        place->key = key_join(namespace, name);

    struct span metadata = metadata_at(*place);
    if (!scan_is(metadata, "uid", uid))
        return OWNER_MISSING;
    return awaits(metadata, FOREGROUND) ? OWNER_WAITING : OWNER_PRESENT;
}

static json_t *without_owner(const json_t *references, const char *uid)
{
    json_t *kept = json_array();

    JS_EACH (reference, references)
        if (!js_is(reference, "uid", uid))
            json_array_append(kept, reference);
    return kept;
}

static void plan_references(struct plan *plan, struct place place, const json_t *object,
                            json_t *references, bool alongside)
{
    json_t *desired = json_object();

    js_set(desired, OWNER_REFERENCES, json_array_size(references) ? references : NULL);
    plan_update(plan, place.kind_cache->cache, object, desired, .owned = OWNER_REFERENCES,
                .alongside = alongside);
}

static void plan_orphaning(struct plan *plan, const struct collector *self, struct place place,
                           const json_t *object)
{
    const struct owner *owner = map_get(&self->owners, obj_uid(object));
    size_t count = 0;

    if (!owner) {
        finalizer_plan(plan, place.kind_cache->cache, object, ORPHAN, false);
        return;
    }
    plan_remaining(plan, owner->dependents.count);
    MAP_EACH (slot, &owner->dependents) {
        struct place below = place_of(self, slot->key);
        const json_t *dependent = kind_cache_get(below.kind_cache, below.key);

        plan_references(plan, below, dependent,
                        without_owner(js_get(dependent, OWNER_REFERENCES), obj_uid(object)),
                        count > 0);
        if (++count == ORPHANS_PER_PLAN)
            break;
    }
}

/* The set of `task` and of all that wait for it, directly or through others. */
static json_t *waiting_on(const struct collector *self, const char *task)
{
    json_t *found = json_pack("{sb}", task, true);

    /* New members go to the end, so the walk reaches them too. */
    JS_EACH_KEY (below, flag, found) {
        struct span references = scan_get(metadata_at(place_of(self, below)), "ownerReferences");
        struct place above;

        for (struct span reference = {0}; scan_next_item(references, &reference);)
            if (scan_bool(reference, "blockOwnerDeletion") &&
                find_owner(self, key_namespace(below), reference, &above) == OWNER_WAITING)
                json_object_set(found, task_of(above), json_true());
    }
    return found;
}

static void plan_foreground(struct plan *plan, const struct collector *self, struct place place,
                            const json_t *object)
{
    const struct owner *owner = map_get(&self->owners, obj_uid(object));
    const json_t *cycle = waiting_on(self, task_of(place));

    if (owner)
        MAP_EACH (slot, &owner->dependents)
            if (slot->value && !json_object_get(cycle, slot->key))
                return;
    finalizer_plan(plan, place.kind_cache->cache, object, FOREGROUND, false);
}

static void plan_leaving(struct plan *plan, const struct collector *self, struct place place,
                         const json_t *object)
{
    bool orphans = obj_has_finalizer(object, ORPHAN);

    if (!orphans && !obj_has_finalizer(object, FOREGROUND))
        return;
    if (all_caches_is_loading(self->caches, plan->now))
        plan_again_at(plan, plan->now + SECOND);
    else if (orphans)
        plan_orphaning(plan, self, place, object);
    else
        plan_foreground(plan, self, place, object);
}

/* The options leave the choice to the object's own finalizers, unless an owner waits. */
static json_t *delete_options(const struct collector *self, const json_t *object, bool is_awaited)
{
    const char *policy = "Background";

    if (is_awaited && map_get(&self->owners, obj_uid(object)))
        policy = "Foreground";
    else if (obj_has_finalizer(object, ORPHAN))
        policy = "Orphan";
    else if (obj_has_finalizer(object, FOREGROUND))
        policy = "Foreground";
    return json_pack("{ss}", "propagationPolicy", policy);
}

/* Counts the owners of each state. True if one of them is of a kind that is still loading. */
static bool count_owners(const struct collector *self, struct place place, int64_t now,
                         size_t counts[OWNER_STATES])
{
    struct span references = scan_get(metadata_at(place), "ownerReferences");
    bool is_loading = false;

    for (struct span reference = {0}; scan_next_item(references, &reference);) {
        struct place above;

        counts[find_owner(self, key_namespace(place.key), reference, &above)]++;
        is_loading |= above.kind_cache && kind_cache_is_loading(above.kind_cache, now);
    }
    return is_loading;
}

/* Asks the server about the missing owners, and returns the references that hold. */
static json_t *plan_checks(struct plan *plan, const struct collector *self, struct place place)
{
    struct span references = scan_get(metadata_at(place), "ownerReferences");
    json_t *kept = json_array();

    for (struct span reference = {0}; scan_next_item(references, &reference);) {
        struct place above;
        enum owner_state state = find_owner(self, key_namespace(place.key), reference, &above);

        if (state == OWNER_PRESENT)
            json_array_append(kept, scan_tree(reference, ""));
        else if (state == OWNER_MISSING)
            plan_confirm_gone(plan, above.kind_cache->cache, above.key, scan_str(reference, "uid"));
    }
    return kept;
}

static void plan_dependent(struct plan *plan, const struct collector *self, struct place place,
                           const json_t *object)
{
    size_t counts[OWNER_STATES] = {0};

    if (count_owners(self, place, plan->now, counts)) {
        plan_again_at(plan, plan->now + SECOND);
    } else if (counts[OWNER_INVALID]) {
        plan_warn(plan, object, "OwnerRefInvalidNamespace",
                  "a cluster-wide object cannot have a namespaced owner, so it is never collected");
    } else if (!counts[OWNER_UNKNOWN] && counts[OWNER_PRESENT] < js_len(object, OWNER_REFERENCES)) {
        json_t *kept = plan_checks(plan, self, place);

        if (json_array_size(kept))
            plan_references(plan, place, object, kept, false);
        else
            plan_delete(plan, place.kind_cache->cache, object, .if_unchanged = true,
                        .delete_options = delete_options(self, object, counts[OWNER_WAITING] > 0));
    }
}

static void plan_object(struct plan *plan, void *context, const char *task)
{
    const struct collector *self = context;
    struct place place = place_of(self, task);
    const json_t *object = place.kind_cache ? kind_cache_get(place.kind_cache, place.key) : NULL;

    if (!object)
        return;
    if (obj_deleting(object))
        plan_leaving(plan, self, place, object);
    else
        plan_dependent(plan, self, place, object);
}

/* Most objects have all their owners, and need no plan. */
static void enqueue_if_doubtful(const struct collector *self, const char *task)
{
    SCRATCH;
    struct span references = scan_get(metadata_at(place_of(self, task)), "ownerReferences");
    struct place above;

    for (struct span reference = {0}; scan_next_item(references, &reference);)
        if (find_owner(self, key_namespace(task), reference, &above) != OWNER_PRESENT)
            reconciler_enqueue(self->reconciler, task);
}

static void enqueue_dependents(const struct collector *self, const struct owner *owner)
{
    MAP_EACH (slot, &owner->dependents)
        enqueue_if_doubtful(self, slot->key);
}

static void add_edges(struct collector *self, const char *task, struct span references)
{
    for (struct span reference = {0}; scan_next_item(references, &reference);) {
        struct owner *owner = map_ensure(&self->owners, scan_str(reference, "uid"), sizeof *owner);

        map_put(&owner->dependents, task,
                scan_bool(reference, "blockOwnerDeletion") ? owner : NULL);
    }
}

static void free_owner(void *arg)
{
    map_clear(&((struct owner *)arg)->dependents, NULL);
    free(arg);
}

static void remove_edges(struct collector *self, const char *task, struct span references,
                         const json_t *remaining)
{
    for (struct span reference = {0}; scan_next_item(references, &reference);) {
        const char *uid = scan_str(reference, "uid");
        struct owner *owner = map_get(&self->owners, uid);
        const char *waiting = map_get(&self->leaving, uid);

        if (owner && !js_find(remaining, "uid", uid)) {
            map_remove(&owner->dependents, task);
            if (!owner->dependents.count)
                free_owner(map_remove(&self->owners, uid));
        }
        if (waiting)
            reconciler_enqueue(self->reconciler, waiting);
    }
}

static void note_owner(struct collector *self, const struct kind_cache *kind_cache,
                       struct span before, struct span after)
{
    const char *uid = scan_str(before, "uid");
    struct owner *owner = map_get(&self->owners, uid);
    bool is_gone = !text_eq(uid, scan_str(after, "uid"));

    free(map_remove(&self->leaving, uid));
    if (owner && is_gone && !kind_cache->is_closing) {
        owner->seen_deleted = true;
        enqueue_dependents(self, owner);
    }
}

static void note_leaving(struct collector *self, const char *task, struct span metadata)
{
    const char *uid = scan_str(metadata, "uid");
    const struct owner *owner = map_get(&self->owners, uid);

    free(map_put(&self->leaving, uid, xstrdup(task)));
    reconciler_enqueue(self->reconciler, task);
    if (owner)
        enqueue_dependents(self, owner);
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    struct collector *self = arg;
    struct span before = scan_get(event->before, "metadata");
    struct span after = scan_get(event->after, "metadata");
    const struct cache_event change = {.before = before, .after = after};

    if (!cache_event_changed_any(&change, "uid ownerReferences deletionTimestamp finalizers"))
        return;

    const char *task = task_of((struct place){kind_cache, event->key});
    remove_edges(self, task, scan_get(before, "ownerReferences"),
                 scan_tree(after, "ownerReferences"));
    add_edges(self, task, scan_get(after, "ownerReferences"));
    note_owner(self, kind_cache, before, after);
    if (awaits(after, ORPHAN) || awaits(after, FOREGROUND))
        note_leaving(self, task, after);
    else if (after.len)
        enqueue_if_doubtful(self, task);
}

static void on_kinds(void *arg)
{
    const struct collector *self = arg;

    MAP_EACH (slot, &self->owners)
        enqueue_dependents(self, slot->value);
    MAP_EACH (slot, &self->leaving)
        reconciler_enqueue(self->reconciler, slot->value);
}

void garbage_start(const struct controllers *controllers)
{
    struct collector *self = executor_alloc(controllers->executor, sizeof *self);

    self->caches = controllers->caches;
    self->reconciler =
        reconciler_new(controllers->executor, "garbage-collector-controller", plan_object, self);
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->reconciler, on_object, on_kinds, self});
    executor_own_map(controllers->executor, &self->owners, free_owner);
    executor_own_map(controllers->executor, &self->leaving, free);
}
