#include "node/pod/pods.h"

#include "model/pod.h"
#include "node/cri/runtime.h"

struct pod_record *record_get(const struct node *node, const char *uid)
{
    return map_get(&node->pods->records, uid);
}

struct pod_record *record_put(struct node *node, const json_t *pod, bool own)
{
    struct map_entry *slot = map_entry(&node->pods->records, obj_uid(pod));

    if (!slot->value) {
        slot->value =
            NEW_WITH(struct pod_record, node, slot->key, xstrdup(obj_key(pod)),
                     own ? xstrdup(js_dump(pod)) : NULL, .is_static = own && pod_is_static(pod));
        reconciler_enqueue(node->pods->admission, "all");
    }
    reconciler_enqueue(node->pods->workers, slot->key);
    return slot->value;
}

void record_abandon(struct pod_record *record, const json_t *last)
{
    if (last)
        xreplace(&record->own, js_dump(last));
    record->is_gone = true;
    record->gone_at = clock_now();
    reconciler_enqueue(record->node->pods->workers, record->uid);
}

void record_free(struct pod_record *record)
{
    map_clear(&record->probe_counts, free);
    free(record->key);
    free(record->own);
    free(record->notes);
    free(record->status);
    free(record);
}

json_t *record_wanted(const struct pod_record *record)
{
    json_t *pod =
        record->own ? js_parse_text(record->own) : cache_get(record->node->pod_cache, record->key);

    if (record->is_gone && !obj_deleting(pod))
        js_set_str(pod, "metadata.deletionTimestamp", clock_format(record->gone_at));
    return pod;
}

json_t *record_pod(const struct pod_record *record)
{
    json_t *pod = record_wanted(record);
    const json_t *allocated = js_get(record_notes(record), "allocated");

    JS_EACH (container, pod_sized_containers(pod))
        if (js_get(allocated, js_str(container, "name")))
            js_set(container, "resources", js_get(allocated, js_str(container, "name")));
    return pod;
}

json_t *record_stored(const struct pod_record *record)
{
    json_t *stored = record->is_gone ? NULL : cache_get(record->node->pod_cache, record->key);
    const char *uid =
        record->is_static ? obj_annotation(stored, ANNOTATION_MIRROR) : obj_uid(stored);

    return text_eq(uid, record->uid) ? stored : NULL;
}

json_t *record_notes(const struct pod_record *record)
{
    return js_parse_text(record->notes ? record->notes : "{}");
}

void record_note(struct pod_record *record, json_t *value, const char *path, ...)
{
    json_t *notes = record_notes(record);
    va_list args;

    va_start(args, path);
    path = scratch_vprintf(path, args);
    va_end(args);
    if (value ? json_equal(value, js_get(notes, path)) : !js_get(notes, path))
        return;
    js_set(notes, path, value);
    xreplace(&record->notes, js_dump(notes));
    reconciler_enqueue(record->node->pods->workers, record->uid);
}

json_t *pods_get(const struct node *node, const char *uid)
{
    const struct pod_record *record = record_get(node, uid);

    return record ? record_pod(record) : NULL;
}

json_t *pods_find(const struct node *node, const char *namespace, const char *name)
{
    const char *key = key_join(namespace, name);
    const struct pod_record *found = NULL;

    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *record = slot->value;

        if (text_eq(record->key, key) && (!found || found->is_gone))
            found = record;
    }
    return found ? record_pod(found) : NULL;
}

json_t *pods_uids(const struct node *node)
{
    json_t *uids = json_array();

    MAP_EACH (slot, &node->pods->records)
        js_add_str(uids, slot->key);
    JS_EACH (uid, runtime_uids(node))
        if (!record_get(node, js_str(uid, "")))
            json_array_append(uids, uid);
    js_sort_by(uids, "");
    return uids;
}

json_t *pods_active(const struct node *node)
{
    json_t *active = json_array();

    MAP_EACH (slot, &node->pods->records) {
        const struct pod_record *record = slot->value;

        if (!record->is_finished && js_bool(record_notes(record), "admitted"))
            json_array_append(active, record_pod(record));
    }
    js_sort_by(active, "metadata.uid");
    return active;
}

bool pods_all_read(const struct node *node)
{
    return runtime_is_listed(node) && cache_state(node->pod_cache) == CACHE_SYNCED &&
           node->pods->knows_static_pods;
}

void pods_enqueue(struct node *node, const char *uid)
{
    reconciler_enqueue(node->pods->workers, uid);
}

void pods_enqueue_all(struct node *node)
{
    reconciler_enqueue(node->pods->admission, "all");
    reconciler_enqueue_all(node->pods->workers, pods_uids(node));
    reconciler_enqueue_all(node->pods->mirrors, cache_keys(node->pod_cache, NULL));
    MAP_EACH (slot, &node->pods->records)
        reconciler_enqueue(node->pods->mirrors, ((struct pod_record *)slot->value)->key);
}

void pods_on_cache_state(void *node)
{
    SCRATCH;

    pods_enqueue_all(node);
}
