/* A Deployment's ReplicaSets: finding, making, numbering and removing them. */
#include "controllers/lib/template.h"
#include "controllers/workloads/deployment/rollout.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_HISTORY_ANNOTATION = 2000,
    MAX_OWNER_NAME = 242,
    MAX_TWINS = 3
};

static const json_t *template_of(const json_t *object)
{
    return js_get(object, "spec.template");
}

void rollout_load(struct rollout *rollout, const json_t *keys)
{
    json_t *sets = json_array();

    JS_EACH (key, keys)
        json_array_append(sets, cache_get(rollout->refs->children, js_str(key, "")));
    js_sort_by(sets, "metadata.creationTimestamp");
    rollout->sets = scratch_alloc((json_array_size(sets) + 1) * sizeof *rollout->sets);
    JS_EACH (stored, sets) {
        struct rollout_set *set = &rollout->sets[rollout->count++];

        *set = (struct rollout_set){stored, json_object(), js_int(stored, "spec.replicas")};
        js_copy_fields(set->desired, stored,
                       "metadata.name metadata.annotations spec.replicas spec.minReadySeconds");
        if (!rollout->current &&
            template_equal(template_of(stored), template_of(rollout->deployment)))
            rollout->current = set;
    }
}

int64_t rollout_annotation(const struct rollout_set *set, const char *key, int64_t absent)
{
    const char *text = obj_annotation(set->desired, key);
    int64_t number, most = text_eq(key, REVISION) ? INT64_MAX : UINT32_MAX;

    return text && text_to_int(text, &number) && number >= 0 && number <= most ? number : absent;
}

static void annotate(struct rollout_set *set, const char *key, int64_t number)
{
    obj_set_annotation(set->desired, key, scratch_printf("%" PRId64, number));
}

static void remember_revision(struct rollout_set *set)
{
    const char *revision = obj_annotation(set->desired, REVISION);
    const char *earlier = obj_annotation(set->desired, REVISION_HISTORY);

    if (!revision)
        return;

    const char *all = earlier && *earlier ? scratch_printf("%s,%s", earlier, revision) : revision;
    while (strlen(all) > MAX_HISTORY_ANNOTATION && strchr(all, ','))
        all = strchr(all, ',') + 1;
    obj_set_annotation(set->desired, REVISION_HISTORY, all);
}

void rollout_stamp_current(struct rollout *rollout)
{
    struct rollout_set *current = rollout->current;
    int64_t next = 1;

    ROLLOUT_EACH (set, rollout)
        if (set != current)
            next = int_max(next, int_min(rollout_annotation(set, REVISION, 0), INT64_MAX - 1) + 1);
    JS_EACH_KEY (key, value, js_get(rollout->deployment, "metadata.annotations"))
        if (!text_among(key, NOT_INHERITED))
            obj_set_annotation(current->desired, key, js_str(value, ""));
    if (rollout_annotation(current, REVISION, 0) < next) {
        remember_revision(current);
        annotate(current, REVISION, next);
    }
    js_copy_fields(current->desired, rollout->deployment, "spec.minReadySeconds");
    obj_set_annotation(rollout->desired, REVISION, obj_annotation(current->desired, REVISION));
}

/* A webhook that edits each new set's template makes every name look taken, without end. */
static void avoid_name(struct rollout *rollout, const json_t *namesake)
{
    size_t twins = 0;

    ROLLOUT_EACH (set, rollout)
        twins += template_equal(template_of(set->stored), template_of(namesake));
    if (twins < MAX_TWINS) {
        js_set_int(rollout->desired, "status.collisionCount",
                   js_int(rollout->deployment, "status.collisionCount") + 1);
        return;
    }

    const char *message = "Another program changes the pod template of each new replica set";
    plan_warn(rollout->plan, rollout->deployment, "ReplicaSetCreateError", "%s", message);
    rollout_set_progress(rollout, "False", "ReplicaSetCreateError", message);
}

bool rollout_add_current(struct rollout *rollout)
{
    const json_t *deployment = rollout->deployment;
    const char *hash = template_hash(js_dump(template_of(deployment)),
                                     js_int(deployment, "status.collisionCount"));
    json_t *set = obj_new(&RES_REPLICA_SETS, obj_namespace(deployment),
                          template_name(obj_name(deployment), MAX_OWNER_NAME, hash));
    const json_t *namesake = cache_get(rollout->refs->children, obj_key(set));

    if (namesake) {
        avoid_name(rollout, namesake);
        return false;
    }
    js_copy_fields(set, deployment, "spec.template spec.selector");
    obj_set_label(js_ensure(set, "spec.template"), TEMPLATE_HASH_LABEL, hash);
    js_set_str(set, "spec.selector.matchLabels." TEMPLATE_HASH_LABEL, hash);
    js_set(set, "metadata.labels", js_get(set, "spec.template.metadata.labels"));
    obj_set_controller(set, deployment);
    rollout->current = &rollout->sets[rollout->count++];
    *rollout->current = (struct rollout_set){NULL, set};
    rollout_stamp_current(rollout);
    rollout_resize(rollout, rollout->current, 0);
    return true;
}

void rollout_resize(const struct rollout *rollout, struct rollout_set *set, int64_t size)
{
    set->size = int_min(size, INT32_MAX);
    js_set_int(set->desired, "spec.replicas", set->size);
    annotate(set, DESIRED_REPLICAS, rollout->replicas);
    annotate(set, MAX_REPLICAS, rollout->replicas + rollout->surge);
}

struct resizing {
    const json_t *deployment;
    int64_t from;
};

static void report_size(struct plan *plan, void *arg, json_t *set)
{
    const struct resizing *resizing = arg;
    int64_t to = js_int(set, "spec.replicas");

    if (to != resizing->from)
        plan_event(plan, resizing->deployment, "Normal", "ScalingReplicaSet",
                   "Scaled %s replica set %s from %" PRId64 " to %" PRId64,
                   to > resizing->from ? "up" : "down", obj_name(set), resizing->from, to);
}

void rollout_write_sets(const struct rollout *rollout)
{
    struct cache *cache = rollout->refs->children;

    ROLLOUT_EACH (set, rollout) {
        struct resizing *resizing =
            SCRATCH_NEW(struct resizing, rollout->deployment, js_int(set->stored, "spec.replicas"));

        if (set->stored)
            plan_update(rollout->plan, cache, set->stored, set->desired,
                        .owned = "metadata.annotations spec.replicas spec.minReadySeconds",
                        .subject = rollout->deployment, .optional = true, .then = report_size,
                        .arg = resizing);
        else
            plan_create(
                rollout->plan, cache, set->desired, .subject = rollout->deployment,
                .reason = "ReplicaSetCreateError", .preface = rollout_create_failure(rollout, ""),
                .optional = rollout_refusal(rollout) != NULL, .then = report_size, .arg = resizing);
    }
}

const char *rollout_create_failure(const struct rollout *rollout, const char *cause)
{
    return scratch_printf("Failed to create new replica set \"%s\": %s",
                          obj_name(rollout->current->desired), cause);
}

const char *rollout_refusal(const struct rollout *rollout)
{
    return plan_refusal(rollout->plan, rollout->refs->children, obj_key(rollout->current->desired),
                        NULL);
}

static int by_revision(const void *a, const void *b)
{
    const struct rollout_set *left = a, *right = b;
    int order =
        int_compare(rollout_annotation(left, REVISION, 0), rollout_annotation(right, REVISION, 0));

    return order ? order : strcmp(obj_name(left->stored), obj_name(right->stored));
}

bool rollout_set_is_empty(const struct rollout_set *set)
{
    return !set->size && !js_int(set->stored, "spec.replicas") &&
           !js_int(set->stored, "status.replicas") &&
           js_int(set->stored, "status.observedGeneration") >=
               js_int(set->stored, "metadata.generation");
}

void rollout_trim_history(const struct rollout *rollout)
{
    struct rollout_set *old = scratch_alloc(rollout->count * sizeof *old);
    int64_t count = 0, limit = js_int_or(rollout->deployment, "spec.revisionHistoryLimit", 10);

    ROLLOUT_EACH (set, rollout)
        if (set != rollout->current && !obj_deleting(set->stored))
            old[count++] = *set;
    qsort(old, (size_t)count, sizeof *old, by_revision);
    for (int64_t i = 0; i < count - limit; i++)
        if (rollout_set_is_empty(&old[i]))
            plan_delete(rollout->plan, rollout->refs->children, old[i].stored,
                        .subject = rollout->deployment, .if_unchanged = true, .optional = true);
}
