#include "node/volume/volumes.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/log.h"
#include "node/background_task.h"
#include "node/csi/mounts.h"
#include "node/events.h"
#include "node/pod/pods.h"
#include "node/resources/machine.h"
#include "node/volume/inputs.h"
#include "node/volume/pod_folder.h"
#include "node/volume/sources.h"
#include "node/volume/tree.h"

#define FAILED_MOUNT "MountVolume.SetUp failed for volume \"%s\" : %s"

enum {
    MAX_TOKEN_BYTES = 64 << 10,
    HASH_LENGTH = 26
};

enum stage {
    STAGE_NEW,
    STAGE_KEEPING, /* the tokens of an earlier run have been read */
    STAGE_RELEASING,
    STAGE_RELEASED,
    STAGE_PURGING,
};

struct volumes {
    bool (*vacate)(struct node *node, const char *uid);
    struct reconciler *reconciler;
    struct map pods; /* by UID */
};

struct pod_volumes {
    struct node *node;
    const char *uid;
    enum stage stage;
    bool ready;
    bool is_unmounted; /* but for what its CSI drivers have mounted */
    uint64_t planned_version;
    char *rejection, *complaint;
    /* JSON: `tokens` and `bound` as in pod/facts.h; by volume, `made` (with a `hash`)
     * and `failed` {count, retryAt, message}. */
    char *notes;
    struct background_task task;
};

const char *volumes_folder(const struct node *node, const char *uid)
{
    return scratch_printf("%s/pods/%s", node->options.data_dir, text_url_escape(uid));
}

static json_t *read_notes(const struct pod_volumes *own)
{
    return js_parse_text(own && own->notes ? own->notes : "{}");
}

/* A NULL `value` removes the note. */
static void note(struct pod_volumes *own, const char *section, const char *key, json_t *value)
{
    json_t *notes = read_notes(own);

    js_set_entry(notes, section, key, value);
    xreplace(&own->notes, js_dump(notes));
}

static void note_failure(struct pod_volumes *own, const char *name, const char *message,
                         int64_t now)
{
    const json_t *earlier = js_entry(read_notes(own), "failed", name);
    const json_t *pod = pods_get(own->node, own->uid);
    int64_t count = js_int(earlier, "count");
    int64_t retry_at = now + clock_backoff(count, SECOND / 2, 16 * SECOND);

    note(own, "failed", name,
         json_pack("{sI sI so}", "count", count + 1, "retryAt", retry_at, "message",
                   js_string(message)));
    if (pod && !js_is(earlier, "message", message))
        events_add(own->node, pod, NULL, "Warning", "FailedMount", FAILED_MOUNT, name, message);
}

void volumes_enqueue(struct node *node, const char *uid)
{
    reconciler_enqueue(node->volumes->reconciler, uid);
}

static json_t *read_tokens(const json_t *paths)
{
    json_t *tokens = json_object();

    JS_EACH_KEY (key, path, paths) {
        AUTO_BUF struct buf token = {0};

        if (file_read(js_str(path, ""), MAX_TOKEN_BYTES, &token, &(struct err){0}))
            json_object_set(tokens, key, js_string(buf_str(&token)));
    }
    return tokens;
}

static void on_tokens_read(void *arg, json_t *tokens)
{
    struct pod_volumes *own = arg;

    JS_EACH_KEY (key, token, tokens)
        note(own, "tokens", key, token);
    volumes_enqueue(own->node, own->uid);
}

static bool adopt_tokens(void *target, const json_t *pod, struct err *err UNUSED)
{
    struct pod_volumes *own = target;
    json_t *paths = json_object();

    JS_EACH (volume, volumes_in_use(pod)) {
        JS_EACH (source, js_select(volume, "projected.sources[].serviceAccountToken")) {
            const char *key = volume_token_key(volume, source);

            if (tree_stays_inside(key))
                json_object_set(
                    paths, key,
                    js_string(pod_folder_volume(volumes_folder(own->node, own->uid), key)));
        }
    }
    own->stage = STAGE_KEEPING;
    if (json_object_size(paths))
        background_task_start(&own->task, read_tokens, paths, on_tokens_read, own);
    else
        volumes_enqueue(own->node, own->uid);
    return true;
}

static const char *desired_hash(const json_t *desired)
{
    return digest_text(HASH_LENGTH, js_dump(desired), NULL);
}

static json_t *made_of(const char *folder, const json_t *desired)
{
    const char *path = js_str(desired, "path");
    bool read_only = js_get(desired, "files") || js_bool(desired, "readOnly");

    return json_pack("{ss sb sb so sb}", "hash", desired_hash(desired), "isOwn", !*path, "relabel",
                     !*path || (js_get(desired, "csi") && !read_only),
                     js_bool(desired, "isBlock") ? "device" : "path",
                     js_string(*path ? path : pod_folder_volume(folder, js_str(desired, "name"))),
                     "readOnly", read_only);
}

static json_t *make_volumes(const json_t *order)
{
    const char *folder = js_str(order, "folder");
    json_t *results = json_object();

    JS_EACH (desired, js_get(order, "volumes")) {
        struct err err;

        json_object_set(results, js_str(desired, "name"),
                        pod_folder_make_volume(folder, desired, &err)
                            ? made_of(folder, desired)
                            : background_task_failure(&err));
    }
    return results;
}

static void on_made(void *arg, json_t *results)
{
    struct pod_volumes *own = arg;

    JS_EACH_KEY (name, result, results) {
        if (js_get(result, "error")) {
            note_failure(own, name, js_str(result, "error"), clock_now());
        } else {
            note(own, "made", name, result);
            note(own, "failed", name, NULL);
            pods_enqueue(own->node, own->uid);
        }
    }
    volumes_enqueue(own->node, own->uid);
}

static bool begin_making(void *target, const json_t *order, struct err *err UNUSED)
{
    background_task_start(&((struct pod_volumes *)target)->task, make_volumes, order, on_made,
                          target);
    return true;
}

/* NULL if the pod has gone on meanwhile. */
static struct pod_volumes *asker(const struct volume_inputs *inputs)
{
    struct pod_volumes *own = map_get(&inputs->node->volumes->pods, obj_uid(inputs->pod));

    if (!own || own->stage != STAGE_KEEPING)
        return NULL;
    volumes_enqueue(own->node, own->uid);
    return own;
}

static void on_token(const struct volume_inputs *inputs, const char *key, const char *token)
{
    struct pod_volumes *own = asker(inputs);

    if (own)
        note(own, "tokens", key, js_string(token));
}

static void on_claim(struct plan *plan, const struct volume_inputs *inputs, const char *volume,
                     json_t *bound, const char *problem)
{
    struct pod_volumes *own = asker(inputs);

    if (!own)
        return;
    if (!problem && (problem = volume_bound_unsupported(bound))) {
        xreplace(&own->rejection, problem);
        pods_enqueue(own->node, own->uid);
    }
    if (!problem)
        problem = volume_bound_elsewhere(bound,
                                         cache_get(own->node->node_cache, own->node->options.name));
    if (problem)
        note_failure(own, volume, problem, plan->now);
    else
        note(own, "bound", volume, bound);
}

static json_t *desired_of(const struct volume_inputs *inputs, const json_t *volume, struct err *err)
{
    const json_t *sources = volume_projections(volume);
    json_t *config_maps = json_object(), *secrets = json_object();
    struct err later = {0};
    /* Both are asked for before either is waited for. */
    bool has_secrets = sources_gather(inputs->node, inputs->pod, &RES_SECRETS,
                                      js_select(sources, "[].secret.name"), secrets, &later);

    if (!sources_gather(inputs->node, inputs->pod, &RES_CONFIG_MAPS,
                        js_select(sources, "[].configMap.name"), config_maps, err))
        return NULL;
    *err = later;
    return has_secrets
               ? volume_desired(&(struct pod_facts){inputs->pod, machine_allocatable(inputs->node),
                                                    config_maps, secrets, NULL, inputs->tokens,
                                                    inputs->bound},
                                volume, err)
               : NULL;
}

static bool ask_driver(void *target, const json_t *use, struct err *err UNUSED)
{
    const struct pod_volumes *own = target;

    csi_mounts_want(own->node, own->uid, use);
    return true;
}

/* The place on the machine that it has become, or NULL. */
static json_t *plan_publishing(struct plan *plan, struct pod_volumes *own, const json_t *desired,
                               struct err *err)
{
    static const struct operation asking = {"ask a CSI driver", ask_driver};
    const json_t *use = js_get(desired, "csi");
    const json_t *published = csi_mounts_published(own->node, own->uid, use);

    plan_operate(plan, &asking, own, use);
    if (!published)
        return err_null(err, ERR_RETRY, "it has not been published yet");

    json_t *place = js_union(desired, js_pick(published, "path"));
    js_set(place, "csi", json_true());
    if (!js_bool(published, "needsGroup"))
        js_del(place, "group");
    return place;
}

static void plan_keeping(struct plan *plan, struct pod_volumes *own, const json_t *pod)
{
    static const struct operation making = {"make volumes", begin_making};
    const json_t *notes = read_notes(own);
    json_t *due = json_array(), *complaints = json_array();
    const struct volume_inputs *inputs =
        SCRATCH_NEW(struct volume_inputs, own->node, pod, js_get(notes, "tokens"),
                    js_get(notes, "bound"), on_token, on_claim);
    json_t *order = json_pack("{so}", "folder", js_string(volumes_folder(own->node, own->uid)));

    JS_EACH (volume, volumes_in_use(pod)) {
        const char *name = js_str(volume, "name");
        const json_t *made = js_entry(notes, "made", name);
        int64_t retry_at = js_int(js_entry(notes, "failed", name), "retryAt");
        struct err err;

        if (!plan_is_due(plan, retry_at))
            continue;

        json_t *desired = desired_of(inputs, volume, &err);
        if (js_get(desired, "csi"))
            desired = plan_publishing(plan, own, desired, &err);
        if (desired && !js_is(made, "hash", desired_hash(desired)))
            js_append(order, "volumes", desired);
        else if (!desired && err.kind != ERR_RETRY)
            js_add_str(complaints, scratch_printf(FAILED_MOUNT, name, err.text));
        json_array_append(due, volume);
    }
    /* First, so that the disk never waits for the API server. */
    if (js_get(order, "volumes"))
        plan_operate(plan, &making, own, order);
    JS_EACH (complaint, complaints)
        plan_warn(plan, pod, "FailedMount", "%s", js_str(complaint, ""));
    JS_EACH (volume, due) {
        volume_inputs_plan_tokens(plan, inputs, volume);
        volume_inputs_plan_claim(plan, inputs, volume);
    }
}

static bool remove_logs(const char *folder, const char *uid, struct err *err)
{
    const char **names = file_list(folder, err);

    for (; names && *names; names++)
        if (text_ends(*names, scratch_printf("_%s", uid)) &&
            !tree_remove(scratch_printf("%s/%s", folder, *names), err))
            return false;
    return true;
}

/* The pod's folder goes last, since it is how its logs are known to be this node's. */
static json_t *clear_away(const json_t *order)
{
    const char *folder = js_str(order, "folder"), *logs = js_str(order, "logs");
    struct err err;
    bool unmounted = pod_folder_unmount(folder, &err);

    if (unmounted && js_bool(order, "hasDrivers"))
        return json_pack("{sb}", "awaitsDrivers", true);

    bool removed =
        unmounted && pod_folder_remove_volumes(folder, &err) &&
        (!*logs || (remove_logs(logs, js_str(order, "uid"), &err) && tree_remove(folder, &err)));
    json_t *result = removed ? json_object() : background_task_failure(&err);

    js_set(result, "unmounted", json_boolean(unmounted));
    js_set(result, "purged", json_boolean(removed && *logs));
    return result;
}

static void free_pod(void *arg)
{
    struct pod_volumes *own = arg;

    background_task_abandon(&own->task);
    free(own->rejection);
    free(own->complaint);
    free(own->notes);
    free(own);
}

static void on_cleared(void *arg, json_t *result)
{
    struct pod_volumes *own = arg;
    const char *error = js_str(result, "error");

    if (js_bool(result, "awaitsDrivers")) {
        own->is_unmounted = true;
        volumes_enqueue(own->node, own->uid);
        return;
    }
    if (*error && !text_eq(own->complaint, error))
        log_warn("clean up after pod %s: %s", own->uid, error);
    xreplace(&own->complaint, error);
    xreplace(&own->notes, js_dump(json_pack("{sI}", "retryAt", clock_now() + 10 * SECOND)));
    if (own->stage == STAGE_RELEASING && js_bool(result, "unmounted")) {
        own->stage = STAGE_RELEASED;
        xreplace(&own->notes, NULL);
    }
    pods_enqueue(own->node, own->uid);
    volumes_enqueue(own->node, own->uid);
    if (js_bool(result, "purged"))
        free_pod(map_remove(&own->node->volumes->pods, own->uid));
}

static bool begin_clearing(void *target, const json_t *order, struct err *err)
{
    struct pod_volumes *own = target;

    sources_release(own->node, own->uid);
    if (!own->node->volumes->vacate(own->node, own->uid))
        return err_set(err, ERR_RETRY, "a container's files are still being made");
    /* What a `subPath` has bound would keep a driver's file system in use. */
    if (js_bool(order, "hasDrivers") && own->is_unmounted)
        csi_mounts_release(own->node, own->uid);
    else
        background_task_start(&own->task, clear_away, order, on_cleared, own);
    return true;
}

static void plan_clearing(struct plan *plan, struct pod_volumes *own)
{
    static const struct operation clearing = {"clear volumes away", begin_clearing};
    const char *logs = own->stage == STAGE_PURGING ? own->node->options.log_dir : "";

    if (plan_is_due(plan, js_int(read_notes(own), "retryAt")))
        plan_operate(plan, &clearing, own,
                     json_pack("{so so so sb}", "uid", js_string(own->uid), "logs", js_string(logs),
                               "folder", js_string(volumes_folder(own->node, own->uid)),
                               "hasDrivers",
                               js_contains(csi_mounts_users(own->node), "", own->uid)));
}

static void plan_volumes(struct plan *plan, void *context, const char *uid)
{
    static const struct operation adopting = {"adopt tokens", adopt_tokens};
    struct node *node = context;
    struct pod_volumes *own = map_get(&node->volumes->pods, uid);

    if (!own || own->task.running || own->stage == STAGE_RELEASED)
        return;

    const json_t *pod = pods_get(node, uid);
    if (own->stage >= STAGE_RELEASING)
        plan_clearing(plan, own);
    else if (pod && own->stage == STAGE_NEW)
        plan_operate(plan, &adopting, own, pod);
    else if (pod)
        plan_keeping(plan, own, pod);
}

static struct pod_volumes *find_or_add(struct node *node, const char *uid)
{
    struct map_entry *slot = map_entry(&node->volumes->pods, uid);

    if (!slot->value)
        slot->value = NEW_WITH(struct pod_volumes, node, slot->key);
    return slot->value;
}

static void move_to(struct pod_volumes *own, enum stage stage)
{
    own->stage = stage;
    own->ready = own->is_unmounted = false;
    xreplace(&own->notes, NULL);
    volumes_enqueue(own->node, own->uid);
}

json_t *volumes_made(const struct node *node, const char *uid)
{
    return js_get(read_notes(map_get(&node->volumes->pods, uid)), "made");
}

bool volumes_add_devices(const struct node *node, const char *uid, const json_t *container,
                         json_t *config, struct err *err)
{
    JS_EACH (wanted, js_get(container, "volumeDevices")) {
        const json_t *made = json_object_get(volumes_made(node, uid), js_str(wanted, "name"));

        if (!js_get(made, "device"))
            return err_set(err, ERR_INVALID, "volume \"%s\" is no raw block volume",
                           js_str(wanted, "name"));
        js_append(config, "devices",
                  json_pack("{ss sO ss}", "container_path", js_str(wanted, "devicePath"),
                            "host_path", js_get(made, "device"), "permissions",
                            js_bool(made, "readOnly") ? "r" : "mrw"));
    }
    return true;
}

void volumes_prepare(struct node *node, const json_t *pod)
{
    struct pod_volumes *own = find_or_add(node, obj_uid(pod));
    uint64_t version = digest_number(js_str(pod, "metadata.resourceVersion"), NULL);

    /* A static pod whose manifest comes back has its old UID. */
    if (own->stage >= STAGE_RELEASING) {
        if (own->task.running)
            return;
        move_to(own, STAGE_NEW);
    }
    if (own->planned_version != version || !own->ready)
        volumes_enqueue(node, own->uid);
    own->planned_version = version;
    if (!own->ready &&
        json_object_size(volumes_made(node, own->uid)) == json_array_size(volumes_in_use(pod))) {
        own->ready = true;
        pods_enqueue(node, own->uid);
    }
}

bool volumes_are_ready(const struct node *node, const char *uid)
{
    const struct pod_volumes *own = map_get(&node->volumes->pods, uid);

    return own && own->ready;
}

const char *volumes_rejection(const struct node *node, const char *uid)
{
    const struct pod_volumes *own = map_get(&node->volumes->pods, uid);

    return own && own->rejection ? scratch_strdup(own->rejection) : NULL;
}

void volumes_release(struct node *node, const char *uid)
{
    if (!tree_is_name(uid))
        return;

    struct pod_volumes *own = find_or_add(node, uid);
    if (own->stage < STAGE_RELEASING)
        move_to(own, STAGE_RELEASING);
}

bool volumes_are_released(const struct node *node, const char *uid)
{
    const struct pod_volumes *own = map_get(&node->volumes->pods, uid);

    return !tree_is_name(uid) || (own && own->stage >= STAGE_RELEASED);
}

void volumes_purge_gone(struct node *node, const json_t *uids_on_disk)
{
    if (!pods_all_read(node))
        return;

    const json_t *known = pods_uids(node);
    json_t *uids = csi_mounts_users(node);

    json_array_extend(uids, (json_t *)uids_on_disk);
    JS_EACH (uid, uids)
        if (!js_find(known, "", js_str(uid, "")))
            find_or_add(node, js_str(uid, ""));
    MAP_EACH (slot, &node->volumes->pods) {
        struct pod_volumes *own = slot->value;

        if (own->stage != STAGE_PURGING && !js_find(known, "", own->uid))
            move_to(own, STAGE_PURGING);
    }
}

static void on_source(struct node *node, const char *uid)
{
    pods_enqueue(node, uid);
    volumes_enqueue(node, uid);
}

bool volumes_start(struct node *node, bool (*vacate)(struct node *node, const char *uid),
                   struct err *err)
{
    node->volumes = executor_alloc(node->executor, sizeof *node->volumes);
    node->volumes->reconciler = reconciler_new(node->executor, "kubelet", plan_volumes, node);
    node->volumes->vacate = vacate;
    sources_start(node, on_source);
    return file_make_dirs(volumes_folder(node, ""), 0750, err);
}

void volumes_stop(struct node *node)
{
    map_clear(&node->volumes->pods, free_pod);
    sources_stop(node);
}
