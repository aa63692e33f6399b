#include "node/pod/record.h"

#include <string.h>

static json_t *parse(const char *text)
{
    return text ? js_parse(text, strlen(text), NULL) : NULL;
}

struct pod_record *record_get(const struct node *node, const char *uid)
{
    return map_get(&node->pods->records, uid);
}

struct pod_record *record_put(struct node *node, const json_t *pod, bool own)
{
    struct map_entry *slot = map_entry(&node->pods->records, obj_uid(pod));

    if (!slot->value) {
        struct pod_record *record = NEW(struct pod_record);

        *record = (struct pod_record){node, slot->key, xstrdup(obj_key(pod))};
        record->own = own ? xstrdup(js_dump(pod)) : NULL;
        record->is_static = own && pod_is_static(pod);
        slot->value = record;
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
    reconciler_enqueue(record->node->pods->workers, record->uid);
}

void record_free(struct pod_record *record)
{
    free(record->key);
    free(record->own);
    free(record->notes);
    free(record->status);
    free(record);
}

json_t *record_wanted(const struct pod_record *record)
{
    json_t *pod =
        record->own ? parse(record->own) : cache_get(record->node->pod_cache, record->key);

    if (record->is_gone && !obj_deleting(pod))
        js_set_str(pod, "metadata.deletionTimestamp", clock_format(clock_now()));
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

json_t *record_status(const struct pod_record *record)
{
    return parse(record->status);
}

json_t *record_notes(const struct pod_record *record)
{
    return record->notes ? parse(record->notes) : json_object();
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
