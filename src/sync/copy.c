#include "sync/copy.h"

#include "base/buf.h"
#include "sync/owners.h"

#define FORMAT "1"

static const struct {
    const char *path, *record;
} sections[] = {
    {"metadata.labels", ANNOTATION_SENT_LABELS},
    {"metadata.annotations", ANNOTATION_SENT_ANNOTATIONS},
};

json_t *copy_new_generated(const struct syncer *syncer, const struct resource *resource,
                           const char *key, const char *role)
{
    const char *namespace = key_namespace(key), *name = key_name(key);
    json_t *copy = obj_new(resource, syncer->host->namespace,
                           names_generated(syncer->name, namespace, name, role));

    obj_set_label(copy, LABEL_TENANT, syncer->name);
    obj_set_label(copy, LABEL_NAMESPACE, namespace);
    obj_set_annotation(copy, ANNOTATION_FORMAT, FORMAT);
    obj_set_annotation(copy, ANNOTATION_STORE, syncer->store);
    obj_set_annotation(copy, ANNOTATION_NAMESPACE, namespace);
    obj_set_annotation(copy, ANNOTATION_NAME, name);
    obj_set_annotation(copy, ANNOTATION_ROLE, role);
    if (syncer->has_owners)
        owners_set(syncer->host, copy);
    return copy;
}

json_t *copy_new(const struct syncer *syncer, const struct resource *resource,
                 const json_t *original)
{
    json_t *copy = copy_new_generated(syncer, resource, obj_key(original), NULL);

    obj_set_annotation(copy, ANNOTATION_UID, obj_uid(original));
    return copy;
}

void copy_add_labels(json_t *copy, const json_t *original)
{
    JS_EACH_KEY (key, value, js_get(original, "metadata.labels"))
        obj_set_label(copy, names_label(key), js_str(value, ""));
}

const char *copy_origin(const struct syncer *syncer, const json_t *copy)
{
    const char *key = names_origin(syncer->name, copy);

    if (key && obj_annotation(copy, ANNOTATION_HOLDER))
        return obj_annotation(copy, ANNOTATION_HOLDER);
    return obj_annotation(copy, ANNOTATION_ROLE) ? NULL : key;
}

bool copy_is_of(const json_t *copy, const json_t *original)
{
    return original && text_eq(obj_annotation(copy, ANNOTATION_UID), obj_uid(original));
}

static const char *origin_in(const struct syncer *syncer, struct span copy)
{
    struct span metadata = scan_get(copy, "metadata");

    if (!metadata.len)
        return NULL;
    return copy_origin(
        syncer, json_pack("{so?}", "metadata", js_parse(metadata.start, metadata.len, NULL)));
}

void copy_enqueue_origin(struct reconciler *reconciler, const struct syncer *syncer,
                         struct cache_event *event)
{
    const char *key = origin_in(syncer, event->after);

    if (!key)
        key = origin_in(syncer, event->before);
    if (key)
        reconciler_enqueue(reconciler, key);
}

void copy_record_keys(json_t *wanted)
{
    for (size_t i = 0; i < COUNT(sections); i++) {
        AUTO_BUF struct buf keys = {0};

        JS_EACH (key, js_keys(js_get(wanted, sections[i].path)))
            if (!names_is_reserved(js_str(key, "")))
                buf_printf(&keys, "%s%s", keys.len ? " " : "", js_str(key, ""));
        obj_set_annotation(wanted, sections[i].record, keys.data);
    }
}

void copy_merge_metadata(json_t *desired, json_t *wanted)
{
    copy_record_keys(wanted);
    for (size_t i = 0; i < COUNT(sections); i++) {
        const char *sent = obj_annotation(desired, sections[i].record);
        json_t *merged = json_object();

        JS_EACH_KEY (key, value, js_get(desired, sections[i].path))
            if (text_among(key, ANNOTATION_REVISION " " ANNOTATION_SERVED_BY) ||
                (!names_is_reserved(key) && !(sent && text_among(key, sent))))
                json_object_set(merged, key, value);
        json_object_update(merged, js_get(wanted, sections[i].path));
        js_set(desired, sections[i].path, merged);
    }
}

bool copy_is_foreign(struct plan *plan, const struct syncer *syncer, const json_t *copy,
                     const json_t *original)
{
    const char *format = obj_annotation(copy, ANNOTATION_FORMAT);

    if (!copy || (names_origin(syncer->name, copy) && (!format || text_eq(format, FORMAT))))
        return false;
    if (original) {
        plan_warn(plan, original, "HostNameTaken",
                  "The host has a %s named %s that this sublet did not make", js_str(copy, "kind"),
                  obj_name(copy));
        /* It names no original, so its going queues none. */
        plan_again_at(plan, plan->now + 5 * MINUTE);
    }
    return true;
}

bool copy_may_delete(const struct syncer *syncer, const json_t *copy)
{
    return text_eq(obj_annotation(copy, ANNOTATION_STORE), syncer->store);
}
