#include "node/pod/pods.h"

#include "node/cri/runtime.h"
#include "node/pod/record.h"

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
        json_array_append(uids, js_string(slot->key));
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
