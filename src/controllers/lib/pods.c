#include "controllers/lib/pods.h"

#include <string.h>

json_t *pods_from_template(const json_t *owner, const json_t *template)
{
    json_t *pod = obj_new(&RES_PODS, obj_namespace(owner), NULL);

    js_copy_fields(pod, template, "metadata.labels metadata.annotations metadata.finalizers spec");
    js_set_str(pod, "metadata.generateName", scratch_printf("%s-", obj_name(owner)));
    obj_set_controller(pod, owner);
    return pod;
}

bool pods_in_same_batch(size_t nth)
{
    return (nth & (nth + 1)) != 0;
}

static void report_created(struct plan *plan, void *owner, json_t *pod)
{
    plan_event(plan, owner, "Normal", "SuccessfulCreate", "Created pod: %s", obj_name(pod));
}

static void create(struct plan *plan, struct cache *pods, const json_t *owner, const json_t *pod,
                   bool alongside)
{
    plan_create(plan, pods, pod, .subject = owner, .alongside = alongside, .optional = true,
                .preface = "Error creating: ", .then = report_created, .arg = (void *)owner);
}

void pods_create(struct plan *plan, struct cache *pods, const json_t *owner, const json_t *pod,
                 size_t nth)
{
    create(plan, pods, owner, pod, pods_in_same_batch(nth));
}

void pods_create_like(struct plan *plan, struct cache *pods, const json_t *owner, const json_t *pod,
                      size_t count, size_t existing)
{
    size_t proven = plan_any_refusal(plan) ? 0 : existing;

    for (size_t i = 0, next_batch = 0; i < count; i++) {
        create(plan, pods, owner, pod, i != next_batch);
        if (i == next_batch)
            next_batch += proven + i + 1;
    }
}

json_t *pods_stub(const struct cache *cache, const char *key)
{
    json_t *stub = obj_new(cache_resource(cache), key_namespace(key), key_name(key));
    struct span metadata = scan_get(cache_peek(cache, key), "metadata");

    js_set_str(stub, "metadata.uid", scan_str(metadata, "uid"));
    js_set_str(stub, "metadata.resourceVersion", scan_str(metadata, "resourceVersion"));
    return stub;
}

static void report_deleted(struct plan *plan, void *owner, json_t *pod)
{
    if (pod)
        plan_event(plan, owner, "Normal", "SuccessfulDelete", "Deleted pod: %s", obj_name(pod));
}

void pods_delete(struct plan *plan, struct cache *pods, const json_t *owner, const char *key,
                 size_t nth)
{
    plan_delete(plan, pods, pods_stub(pods, key), .subject = owner, .alongside = nth > 0,
                .optional = true, .preface = "Error deleting: ", .then = report_deleted,
                .arg = (void *)owner);
}

bool pods_status_is_due(const struct plan *plan, size_t writes)
{
    return !writes || plan_any_refusal(plan);
}

const char *pods_check_limit(struct plan *plan, const json_t *owner, int64_t wanted)
{
    if (wanted <= PODS_PER_OWNER)
        return NULL;

    const char *message = scratch_printf("sublet runs at most %d pods for one %s", PODS_PER_OWNER,
                                         js_str(owner, "kind"));
    plan_warn(plan, owner, "TooManyReplicas", "%s", message);
    return message;
}

int64_t pods_share(const json_t *value, int64_t total, bool round_up)
{
    const char *text = js_str(value, "");
    int64_t share = js_int(value, ""), percent;

    if (text_ends(text, "%") && text_to_int(scratch_strndup(text, strlen(text) - 1), &percent))
        share = (int_min(int_max(percent, 0), INT32_MAX) * total + (round_up ? 99 : 0)) / 100;
    return int_min(int_max(share, 0), INT32_MAX);
}

static enum pod_phase phase_named(const char *name)
{
    static const char *const names[] = {"Pending", "Unknown", "Running", "Succeeded", "Failed"};

    for (size_t i = 0; i < COUNT(names); i++)
        if (text_eq(name, names[i]))
            return (enum pod_phase)i;
    return POD_PENDING;
}

static void read_state(struct pod_brief *pod)
{
    SCRATCH;
    struct span conditions = scan_get(pod->status, "conditions");

    pod->phase = phase_named(scan_str(pod->status, "phase"));
    pod->deleting = *scan_str(pod->metadata, "deletionTimestamp") != '\0';
    pod->created = clock_parse(scan_str(pod->metadata, "creationTimestamp"));
    for (struct span condition = {0}; scan_next_item(conditions, &condition);) {
        if (!scan_is(condition, "type", "Ready"))
            continue;
        pod->ready = scan_is(condition, "status", "True");
        pod->ready_since = pod->ready ? clock_parse(scan_str(condition, "lastTransitionTime")) : 0;
        break;
    }
}

static struct pod_brief brief_of(const char *key, struct span bytes)
{
    struct pod_brief pod = {key, scan_str(bytes, "spec.nodeName"), scan_get(bytes, "metadata"),
                            scan_get(bytes, "status")};

    read_state(&pod);
    return pod;
}

struct pod_brief *pods_brief(const struct cache *pods, const json_t *keys)
{
    struct pod_brief *briefs = scratch_alloc(json_array_size(keys) * sizeof *briefs);

    JS_EACH (key, keys)
        briefs[key_index] = brief_of(js_str(key, ""), cache_peek(pods, js_str(key, "")));
    return briefs;
}

bool pods_brief_changed(const struct cache_event *event)
{
    if (cache_event_changed_any(event, "metadata.uid metadata.labels metadata.ownerReferences"))
        return true;

    struct pod_brief before = brief_of(event->key, event->before);
    struct pod_brief after = brief_of(event->key, event->after);
    return !text_eq(before.node, after.node) || before.phase != after.phase ||
           before.deleting != after.deleting || before.ready != after.ready ||
           before.ready_since != after.ready_since;
}

bool pod_brief_finished(const struct pod_brief *pod)
{
    return pod->phase == POD_SUCCEEDED || pod->phase == POD_FAILED;
}

bool pod_brief_available(struct plan *plan, const struct pod_brief *pod, int64_t min_ready_seconds)
{
    int64_t due = pod->ready_since + min_ready_seconds * SECOND;

    if (!pod->ready || !min_ready_seconds)
        return pod->ready;
    return pod->ready_since && plan_is_due(plan, due);
}

const char *pod_brief_entry(const struct pod_brief *pod, const char *map, const char *key)
{
    struct span value = scan_field(scan_get(pod->metadata, map), key);

    return value.len ? scan_str(value, "") : NULL;
}
