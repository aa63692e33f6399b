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
struct holding {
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
    struct map holdings;
    struct timer relist;
    char *problem, *traits;
    bool listed;
};

static uint64_t item_hash(const char *id, int64_t state)
{
    uint64_t hash = (uint64_t)state + 1;

    for (; *id; id++)
        hash = (hash ^ (uint8_t)*id) * UINT64_C(1099511628211);
    return hash;
}

static struct holding *holding_of(struct node *node, const char *uid)
{
    struct map_entry *slot = map_entry(&node->runtime->holdings, uid);

    if (!slot->value) {
        struct holding *holding = NEW(struct holding);

        *holding = (struct holding){node, slot->key};
        slot->value = holding;
    }
    return slot->value;
}

static void drop_reading(struct holding *holding)
{
    if (holding->reading)
        arena_free(&holding->reading->arena);
    free(holding->reading);
    holding->reading = NULL;
}

static void free_holding(void *arg)
{
    struct holding *holding = arg;

    drop_reading(holding);
    free(holding->seen);
    free(holding);
}

static json_t *parse(const char *text)
{
    return text ? js_parse(text, strlen(text), NULL) : json_object();
}

static int newest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    /* Attempts first, since the clock may have been set back. */
    return text_eq(js_str(a, "metadata.name"), js_str(b, "metadata.name"))
               ? int_compare(js_int(b, "metadata.attempt"), js_int(a, "metadata.attempt"))
               : strcmp(js_str(a, "metadata.name"), js_str(b, "metadata.name"));
}

static void read_pod(struct holding *holding);

static void end_call(struct holding *holding, bool succeeded)
{
    struct reading *reading = holding->reading;

    reading->failed |= !succeeded;
    if (--reading->calls)
        return;

    bool failed = reading->failed;
    if (!failed) {
        js_sort(js_get(reading->found, "sandboxes"), newest_first, NULL);
        js_sort(js_get(reading->found, "containers"), newest_first, NULL);
        xreplace(&holding->seen, js_dump(reading->found));
        holding->seen_sum = reading->sum;
    }
    drop_reading(holding);
    if (failed)
        holding->stale = true; /* the next list tries again */
    else if (holding->stale)
        read_pod(holding);
    else
        holding->node->runtime->listener.on_pod(holding->node, holding->uid);
}

static void ask(struct holding *holding, const char *method, const json_t *request,
                cri_reply_fn *done)
{
    holding->reading->calls++;
    cri_call(holding->node->cri, method, request, CRI_TIMEOUT, done, holding);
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
    struct holding *holding = arg;

    if (reply)
        keep(holding->reading, "sandboxes", js_get(reply, "status"));
    end_call(holding, reply);
}

static void on_container(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct holding *holding = arg;
    json_t *container = js_get(reply, "status");

    if (container) {
        if (js_int(container, "state") == CONTAINER_EXITED)
            js_set_str(container, "message", termination_message(container));
        js_del(container, "mounts");
        keep(holding->reading, "containers", container);
    }
    end_call(holding, container);
}

/* The status of an item is asked for again only if its state has changed. */
static void follow_up(struct holding *holding, const char *list, const json_t *item,
                      const char *method, cri_reply_fn *done)
{
    const char *id = js_str(item, "id");
    const json_t *known = js_find(js_get(holding->reading->known, list), "id", id);

    keep(holding->reading, list,
         json_pack("{ss ss}", "id", id, "sandbox_id", js_str(item, "pod_sandbox_id")));
    if (known && js_int(known, "state") == js_int(item, "state"))
        keep(holding->reading, list, known);
    else
        ask(holding, method, json_pack("{ss}", "id", id), done);
}

static void on_pod_listed(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    JS_EACH (item, js_get(reply, "items"))
        follow_up(arg, "sandboxes", item, "PodSandboxStatus", on_sandbox);
    JS_EACH (item, js_get(reply, "containers"))
        follow_up(arg, "containers", item, "ContainerStatus", on_container);
    end_call(arg, reply);
}

static void read_pod(struct holding *holding)
{
    holding->stale = holding->reading != NULL;
    if (holding->reading)
        return;
    holding->reading = NEW(struct reading);

    SCRATCH_IN(&holding->reading->arena);
    const json_t *filter =
        json_pack("{s{s{so}}}", "filter", "label_selector", LABEL_POD_UID, js_string(holding->uid));

    holding->reading->known = parse(holding->seen);
    holding->reading->found = json_pack("{s[] s[]}", "sandboxes", "containers");
    ask(holding, "ListPodSandbox", filter, on_pod_listed);
    ask(holding, "ListContainers", filter, on_pod_listed);
}

void runtime_refresh(struct node *node, const char *uid)
{
    read_pod(holding_of(node, uid));
}

static void note_problem(struct node *node, const struct grpc_status *status)
{
    const char *problem = scratch_printf("the container runtime at %s does not answer: %s",
                                         node->options.cri, status->text);

    if (!node->runtime->problem)
        log_warn("%s", problem);
    xreplace(&node->runtime->problem, problem);
    xreplace(&node->runtime->traits, NULL);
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
                holding_of(node, item->labels[j]->value)->listed_sum +=
                    item_hash(item->id, item->state);
    }
    MAP_EACH (slot, &runtime->holdings) {
        struct holding *holding = slot->value;

        if (holding->reading)
            continue;
        if (holding->stale || holding->listed_sum != holding->seen_sum)
            read_pod(holding);
        else if (!holding->seen_sum)
            free_holding(map_remove(&runtime->holdings, slot->key));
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
    MAP_EACH (slot, &node->runtime->holdings)
        ((struct holding *)slot->value)->listed_sum = 0;
    for (size_t i = 0; i < list->n_items; i++) {
        const Cri__Sandbox *item = list->items[i];

        if (item->metadata && *item->metadata->uid)
            holding_of(node, item->metadata->uid)->listed_sum += item_hash(item->id, item->state);
    }
    cri_call_plain(node->cri, "ListContainers", on_containers_listed, node);
}

static void relist(void *arg);

/* Older runtimes do not know this call. */
static void on_config(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct node *node = arg;

    if (!reply && status->code != GRPC_UNIMPLEMENTED) {
        note_problem(node, status);
        return;
    }
    if (reply)
        xreplace(&node->runtime->traits, js_dump(js_merge_patch(runtime_traits(node), reply)));
    relist(node);
}

static void on_version(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct node *node = arg;

    if (!reply) {
        note_problem(node, status);
        return;
    }
    xreplace(&node->runtime->traits, js_dump(js_merge_patch(runtime_traits(node), reply)));
    cri_call(node->cri, "RuntimeConfig", NULL, 30 * SECOND, on_config, node);
}

static void on_status(void *arg, const struct grpc_status *status, json_t *reply)
{
    struct node *node = arg;

    if (!reply) {
        note_problem(node, status);
        return;
    }
    xreplace(&node->runtime->traits, js_dump(reply));
    cri_call(node->cri, "Version", NULL, 30 * SECOND, on_version, node);
}

static void relist(void *arg)
{
    struct node *node = arg;

    if (node->runtime->traits)
        cri_call_plain(node->cri, "ListPodSandbox", on_sandboxes_listed, node);
    else
        cri_call(node->cri, "Status", NULL, 30 * SECOND, on_status, node);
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
    const struct holding *holding = map_get(&node->runtime->holdings, uid);

    return node->runtime->listed && (!holding || (!holding->reading && !holding->stale));
}

json_t *runtime_traits(const struct node *node)
{
    return parse(node->runtime->traits);
}

json_t *runtime_uids(const struct node *node)
{
    json_t *uids = json_array();

    MAP_EACH (slot, &node->runtime->holdings)
        if (((struct holding *)slot->value)->seen_sum || !runtime_knows(node, slot->key))
            json_array_append(uids, js_string(slot->key));
    js_sort_by(uids, "");
    return uids;
}

static json_t *seen_list(const struct node *node, const char *uid, const char *list)
{
    const struct holding *holding = map_get(&node->runtime->holdings, uid);

    return holding && holding->seen
               ? scan_tree((struct span){holding->seen, strlen(holding->seen)}, list)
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
    map_clear(&node->runtime->holdings, free_holding);
    free(node->runtime->problem);
    free(node->runtime->traits);
    free(node->runtime);
}
