#include "node/pods.h"

#include "model/pod.h"
#include "node/runtime.h"

static json_t *bound_pods(const struct node *node)
{
    return cache_list(node->pod_cache, NULL);
}

json_t *pods_get(const struct node *node, const char *uid)
{
    return js_find(bound_pods(node), "metadata.uid", uid);
}

json_t *pods_find(const struct node *node, const char *namespace, const char *name)
{
    return cache_get(node->pod_cache, key_join(namespace, name));
}

json_t *pods_uids(const struct node *node)
{
    json_t *uids = runtime_uids(node);

    JS_EACH (pod, bound_pods(node))
        if (!js_find(uids, "", obj_uid(pod)))
            json_array_append(uids, js_string(obj_uid(pod)));
    return uids;
}

json_t *pods_active(const struct node *node)
{
    json_t *active = json_array();

    JS_EACH (pod, bound_pods(node))
        if (!pod_is_finished(pod))
            json_array_append(active, pod);
    return active;
}

bool pods_all_read(const struct node *node)
{
    return runtime_is_listed(node) && cache_state(node->pod_cache) == CACHE_SYNCED;
}

bool pod_is_static(const json_t *pod)
{
    return text_eq(obj_annotation(pod, "kubernetes.io/config.source"), "file");
}

bool pod_is_critical(const json_t *pod)
{
    return pod_is_static(pod) || js_int(pod, "spec.priority") >= 2000000000;
}

void pods_enqueue(struct node *node UNUSED, const char *uid UNUSED)
{
}

void pods_enqueue_all(struct node *node UNUSED)
{
}

bool pods_start(struct node *node UNUSED, struct err *err UNUSED)
{
    return true;
}

void pods_stop(struct node *node UNUSED)
{
}
