#include "node/cri/runtime.h"

#include "base/int.h"
#include "base/log.h"
#include "net/loop.h"
#include "node/container/termination_message.h"
#include "node/cri.pb-c.h"
#include "node/cri/cri.h"

#include <string.h>

#define RELIST_PERIOD SECOND

/* One pod's sandboxes and containers. */
struct runtime_pod {
    struct node *node;
    const char *uid;
    char *seen;                    /* {sandboxes, containers} */
    uint64_t seen_sum, listed_sum; /* over IDs and states */
    bool stale;                    /* it has changed since the reading began */
    struct reading *reading;
};

struct reading {
    struct arena arena;
    json_t *known, *found;
    uint64_t sum;
    unsigned calls;
    bool failed;
};

struct runtime {
    struct runtime_listener listener;
    struct map pods;
    struct timer relist;
    char *problem, *traits;
    char *next_traits;  /* until all of `trait_calls` have been answered */
    size_t traits_read; /* how many have */
    bool listed;
};

static const char *const trait_calls[] = {"Status", "Version", "RuntimeConfig"};

static uint64_t item_hash(const char *id, int64_t state)
{
    uint64_t hash = (uint64_t)state + 1;

    for (; *id; id++)
        hash = (hash ^ (uint8_t)*id) * UINT64_C(1099511628211);
    return hash;
}

static struct runtime_pod *pod_of(struct node *node, const char *uid)
{
    struct map_entry *slot = map_entry(&node->runtime->pods, uid);

    if (!slot->value)
        slot->value = NEW_WITH(struct runtime_pod, node, slot->key);
    return slot->value;
}

static void drop_reading(struct runtime_pod *pod)
{
    if (pod->reading)
        arena_free(&pod->reading->arena);
    free(pod->reading);
    pod->reading = NULL;
}

static void free_pod(void *arg)
{
    struct runtime_pod *pod = arg;

    drop_reading(pod);
    free(pod->seen);
    free(pod);
}

static int newest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    /* Attempts first, since the clock may have been set back. */
    return text_eq(js_str(a, "metadata.name"), js_str(b, "metadata.name"))
               ? int_compare(js_int(b, "metadata.attempt"), js_int(a, "metadata.attempt"))
               : strcmp(js_str(a, "metadata.name"), js_str(b, "metadata.name"));
}

static void read_pod(struct runtime_pod *pod);

static void end_call(struct runtime_pod *pod, bool succeeded)
{
    struct reading *reading = pod->reading;

    reading->failed |= !succeeded;
    if (--reading->calls)
        return;

    bool failed = reading->failed;
    if (!failed) {
        js_sort(js_get(reading->found, "sandboxes"), newest_first, NULL);
        js_sort(js_get(reading->found, "containers"), newest_first, NULL);
        xreplace(&pod->seen, js_dump(reading->found));
        pod->seen_sum = reading->sum;
    }
    drop_reading(pod);
    if (failed)
        pod->stale = true; /* the next list tries again */
    else if (pod->stale)
        read_pod(pod);
    else
        pod->node->runtime->listener.on_pod(pod->node, pod->uid);
}

static void ask(struct runtime_pod *pod, const char *method, const json_t *request,
                cri_reply_fn *done)
{
    pod->reading->calls++;
    cri_call(pod->node->cri, method, request, CRI_TIMEOUT, done, pod);
}

static void keep(struct reading *reading, const char *list, const json_t *item)
{
    SCRATCH_IN(&reading->arena);
    json_t *placeholder = js_find(js_get(reading->found, list), "id", js_str(item, "id"));

    if (placeholder)
        json_object_update(placeholder, js_copy(item));
    else
        js_append(reading->found, list, js_copy(item));
    reading->sum += placeholder ? item_hash(js_str(item, "id"), js_int(item, "state")) : 0;
}

static void on_sandbox(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct runtime_pod *pod = arg;

    if (reply)
        keep(pod->reading, "sandboxes", js_get(reply, "status"));
    end_call(pod, reply);
}

static void drop_plain_mounts(json_t *container)
{
    const json_t *mounts = js_select(container, "mounts[]");

    js_del(container, "mounts");
    JS_EACH (mount, mounts)
        if (*js_str(mount, "image.image") || js_bool(mount, "recursive_read_only"))
            js_append(container, "mounts",
                      js_pick(mount, "container_path image.image recursive_read_only"));
}

static void on_container(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct runtime_pod *pod = arg;
    json_t *container = js_get(reply, "status");

    if (container) {
        if (js_int(container, "state") == CONTAINER_EXITED)
            js_set_str(container, "message", termination_message(container));
        drop_plain_mounts(container);
        keep(pod->reading, "containers", container);
    }
    end_call(pod, container);
}

/* The status of an item is asked for again only if its state has changed. */
static void follow_up(struct runtime_pod *pod, const char *list, const json_t *item,
                      const char *method, cri_reply_fn *done)
{
    const char *id = js_str(item, "id");
    const json_t *known = js_find(js_get(pod->reading->known, list), "id", id);

    keep(pod->reading, list,
         json_pack("{ss ss}", "id", id, "sandbox_id", js_str(item, "pod_sandbox_id")));
    if (known && js_int(known, "state") == js_int(item, "state"))
        keep(pod->reading, list, known);
    else
        ask(pod, method, json_pack("{ss}", "id", id), done);
}

static void on_pod_listed(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    JS_EACH (item, js_get(reply, "items"))
        follow_up(arg, "sandboxes", item, "PodSandboxStatus", on_sandbox);
    JS_EACH (item, js_get(reply, "containers"))
        follow_up(arg, "containers", item, "ContainerStatus", on_container);
    end_call(arg, reply);
}

static void read_pod(struct runtime_pod *pod)
{
    pod->stale = pod->reading != NULL;
    if (pod->reading)
        return;
    pod->reading = NEW(struct reading);

    SCRATCH_IN(&pod->reading->arena);
    const json_t *filter =
        json_pack("{s{s{so}}}", "filter", "label_selector", LABEL_POD_UID, js_string(pod->uid));

    pod->reading->known = js_parse_text(pod->seen);
    pod->reading->found = json_pack("{s[] s[]}", "sandboxes", "containers");
    ask(pod, "ListPodSandbox", filter, on_pod_listed);
    ask(pod, "ListContainers", filter, on_pod_listed);
}

void runtime_refresh(struct node *node, const char *uid)
{
    read_pod(pod_of(node, uid));
}

static void note_problem(struct node *node, const struct grpc_status *status)
{
    const char *problem = scratch_printf("the container runtime at %s does not answer: %s",
                                         node->options.cri, status->text);

    if (!node->runtime->problem)
        log_warn("%s", problem);
    xreplace(&node->runtime->problem, problem);
    node->runtime->traits_read = 0;
    timer_start(&node->runtime->relist, RELIST_PERIOD);
}

static void on_containers_listed(void *arg, const struct grpc_status *status, const void *reply)
{
    struct node *node = arg;
    struct runtime *runtime = node->runtime;
    const Cri__ListContainersReply *list = reply;
    bool is_back = !runtime->listed || runtime->problem;

    if (!list) {
        note_problem(node, status);
        return;
    }
    for (size_t i = 0; i < list->n_containers; i++) {
        const Cri__Container *item = list->containers[i];

        for (size_t j = 0; j < item->n_labels; j++)
            if (text_eq(item->labels[j]->key, LABEL_POD_UID))
                pod_of(node, item->labels[j]->value)->listed_sum +=
                    item_hash(item->id, item->state);
    }
    MAP_EACH (slot, &runtime->pods) {
        struct runtime_pod *pod = slot->value;

        if (pod->reading)
            continue;
        if (pod->stale || pod->listed_sum != pod->seen_sum)
            read_pod(pod);
        else if (!pod->seen_sum)
            free_pod(map_remove(&runtime->pods, slot->key));
    }
    if (runtime->problem)
        log_info("the container runtime answers");
    xreplace(&runtime->problem, NULL);
    runtime->listed = true;
    if (is_back)
        node->runtime->listener.on_all(node);
    timer_start(&runtime->relist, RELIST_PERIOD);
}

static void on_sandboxes_listed(void *arg, const struct grpc_status *status, const void *reply)
{
    struct node *node = arg;
    const Cri__ListSandboxesReply *list = reply;

    if (!list) {
        note_problem(node, status);
        return;
    }
    MAP_EACH (slot, &node->runtime->pods)
        ((struct runtime_pod *)slot->value)->listed_sum = 0;
    for (size_t i = 0; i < list->n_items; i++) {
        const Cri__Sandbox *item = list->items[i];

        if (item->metadata && *item->metadata->uid)
            pod_of(node, item->metadata->uid)->listed_sum += item_hash(item->id, item->state);
    }
    cri_call_plain(node->cri, "ListContainers", on_containers_listed, node);
}

static void relist(void *arg);

/* containerd 1 has no RuntimeConfig, but its status shows its settings. */
static json_t *traits_of_status(json_t *status)
{
    const json_t *settings = js_get(js_parse_text(js_str(status, "info.config")), "containerd");
    const json_t *usual = js_entry(settings, "runtimes", js_str(settings, "defaultRuntimeName"));

    js_del(status, "info");
    if (js_bool(usual, "options.SystemdCgroup"))
        js_set_int(status, "linux.cgroup_driver", RUNTIME_DRIVER_SYSTEMD);
    return status;
}

static void on_traits(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct node *node = arg;
    struct runtime *runtime = node->runtime;
    bool is_first = !runtime->traits_read, is_last = ++runtime->traits_read == COUNT(trait_calls);

    /* Older runtimes do not know the last call. */
    if (!reply && !(is_last && status->code == GRPC_UNIMPLEMENTED)) {
        note_problem(node, status);
        return;
    }
    if (reply)
        xreplace(&runtime->next_traits,
                 js_dump(is_first ? traits_of_status(reply)
                                  : js_union(js_parse_text(runtime->next_traits), reply)));
    if (is_last)
        xreplace(&runtime->traits, runtime->next_traits);
    relist(node);
}

static void relist(void *arg)
{
    struct node *node = arg;
    size_t next = node->runtime->traits_read;

    if (next < COUNT(trait_calls))
        cri_call(node->cri, trait_calls[next], next ? NULL : json_pack("{sb}", "verbose", true),
                 30 * SECOND, on_traits, node);
    else
        cri_call_plain(node->cri, "ListPodSandbox", on_sandboxes_listed, node);
}

const char *runtime_problem(const struct node *node)
{
    return node->runtime->problem;
}

bool runtime_is_listed(const struct node *node)
{
    return node->runtime->listed;
}

bool runtime_knows(const struct node *node, const char *uid)
{
    const struct runtime_pod *pod = map_get(&node->runtime->pods, uid);

    return node->runtime->listed && (!pod || (!pod->reading && !pod->stale));
}

json_t *runtime_traits(const struct node *node)
{
    return js_parse_text(node->runtime->traits ? node->runtime->traits : "{}");
}

json_t *runtime_uids(const struct node *node)
{
    json_t *uids = json_array();

    MAP_EACH (slot, &node->runtime->pods)
        if (((struct runtime_pod *)slot->value)->seen_sum || !runtime_knows(node, slot->key))
            js_add_str(uids, slot->key);
    js_sort_by(uids, "");
    return uids;
}

static json_t *seen_list(const struct node *node, const char *uid, const char *list)
{
    const struct runtime_pod *pod = map_get(&node->runtime->pods, uid);

    return pod && pod->seen ? scan_tree((struct span){pod->seen, strlen(pod->seen)}, list)
                            : json_array();
}

json_t *runtime_sandboxes(const struct node *node, const char *uid)
{
    return seen_list(node, uid, "sandboxes");
}

json_t *runtime_containers(const struct node *node, const char *uid)
{
    return seen_list(node, uid, "containers");
}

json_t *runtime_all_containers(const struct node *node)
{
    json_t *all = json_array();

    JS_EACH (uid, runtime_uids(node))
        json_array_extend(all, runtime_containers(node, js_str(uid, "")));
    return all;
}

bool runtime_start(struct node *node, struct err *err UNUSED)
{
    node->runtime = NEW(struct runtime);
    node->runtime->relist = (struct timer){relist, node};
    timer_start(&node->runtime->relist, 0);
    return true;
}

void runtime_subscribe(struct node *node, struct runtime_listener listener)
{
    node->runtime->listener = listener;
}

void runtime_stop(struct node *node)
{
    timer_stop(&node->runtime->relist);
    map_clear(&node->runtime->pods, free_pod);
    free(node->runtime->problem);
    free(node->runtime->traits);
    free(node->runtime->next_traits);
    free(node->runtime);
}
