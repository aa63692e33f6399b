#include "node/container/setup.h"

#include "base/digest.h"
#include "kube/well_known.h"
#include "model/service_links.h"
#include "net/loop.h"
#include "node/background_task.h"
#include "node/container/env_file.h"
#include "node/container/environment.h"
#include "node/plugin/allocations.h"
#include "node/pod/network.h"
#include "node/pod/pods.h"
#include "node/pod/spec.h"
#include "node/resources/machine.h"
#include "node/volume/pod_folder.h"
#include "node/volume/sources.h"
#include "node/volume/tree.h"
#include "node/volume/volumes.h"

#include <string.h>

#define RETRY_DELAY (10 * SECOND)

enum {
    PROPAGATION_PRIVATE,
    PROPAGATION_HOST_TO_CONTAINER,
    PROPAGATION_BIDIRECTIONAL
};

struct setups {
    struct cache *services;
    struct map jobs; /* by "UID/CONTAINER", and "UID/CONTAINER/env" */
};

/* The file work for one container. */
struct job {
    struct node *node;
    const char *key;
    uint64_t order_hash;
    char *result; /* of its work, or {error} */
    struct background_task task;
    struct timer retry;
};

const char *setup_termination_log(const struct node *node, const char *uid, const char *container,
                                  int64_t restart_count)
{
    return pod_folder_termination_log(volumes_folder(node, uid), container, restart_count);
}

/* A static pod starts without the API server, and so without these. */
static json_t *service_variables(const struct cache *services, const json_t *pod)
{
    json_t *variables = json_object();

    service_links_add(variables, cache_get(services, "default/kubernetes"));
    if (!json_is_false(js_get(pod, "spec.enableServiceLinks")))
        JS_EACH (service, cache_list(services, obj_namespace(pod)))
            service_links_add(variables, service);
    return variables;
}

static json_t *with_addresses(const json_t *pod, const json_t *pod_ips, const json_t *host_ips)
{
    json_t *status = json_object();

    pod_set_addresses(status, "podIP", pod_ips);
    pod_set_addresses(status, "hostIP", host_ips);
    return js_union(pod, json_pack("{so}", "status", status));
}

static bool gather(struct node *node, const json_t *pod, const json_t *container,
                   const struct resource *resource, const char *word, json_t *found,
                   struct err *err)
{
    const json_t *names = js_select_all(
        container,
        scratch_printf("envFrom[].%sRef.name env[].valueFrom.%sKeyRef.name", word, word));

    return sources_gather(node, pod, resource, names, found, err);
}

static json_t *variables_of(struct node *node, const json_t *pod, const json_t *container,
                            const json_t *pod_ips, const json_t *file_values, struct err *err)
{
    const struct cache *services = node->setups->services;
    json_t *config_maps = json_object(), *secrets = json_object();

    if (!gather(node, pod, container, &RES_CONFIG_MAPS, "configMap", config_maps, err) ||
        !gather(node, pod, container, &RES_SECRETS, "secret", secrets, err))
        return NULL;
    if (cache_state(services) != CACHE_SYNCED && !pod_is_static(pod))
        return err_null(err, cache_state(services) == CACHE_LOADING ? ERR_RETRY : ERR_FAILED,
                        "services have not yet been read at least once, cannot construct envvars");
    return environment_of(&(struct pod_facts){with_addresses(pod, pod_ips, machine_addresses(node)),
                                              machine_allocatable(node), config_maps, secrets,
                                              service_variables(services, pod),
                                              .file_values = file_values},
                          container, err);
}

/* A subPath that lacks a part would give the container more of the volume than was meant. */
static const char *subpath_of(const json_t *mount, const json_t *variables, struct err *err)
{
    const char *expression = js_str(mount, "subPathExpr");
    const char *subpath =
        *expression ? environment_expand(expression, variables) : js_str(mount, "subPath");

    for (const char *at = strchr(expression, '$'); at && at[1]; at = strchr(at + 2, '$')) {
        const char *end = at[1] == '(' ? strchr(at, ')') : NULL;
        const char *name = end ? scratch_strndup(at + 2, end - at - 2) : NULL;

        if (name && !*js_str(json_object_get(variables, name), ""))
            return err_null(err, ERR_INVALID, "missing value for %s", name);
    }
    if (tree_stays_inside(subpath))
        return subpath;
    return err_null(err, ERR_INVALID,
                    *subpath == '/' ? "error SubPath `%s` must not be an absolute path"
                                    : "unable to provision SubPath `%s`: must not contain '..'",
                    subpath);
}

static bool add_mount(json_t *order, const json_t *pod, const json_t *mount, const json_t *made,
                      const json_t *variables, struct err *err)
{
    const char *name = js_str(mount, "name");
    const json_t *volume = json_object_get(made, name), *image = pod_image_volume(pod, mount);
    const char *subpath = subpath_of(mount, variables, err);
    int propagation = js_is(mount, "mountPropagation", "Bidirectional") ? PROPAGATION_BIDIRECTIONAL
                      : js_is(mount, "mountPropagation", "HostToContainer")
                          ? PROPAGATION_HOST_TO_CONTAINER
                          : PROPAGATION_PRIVATE;

    if (!subpath)
        return false;
    if (!volume && !image)
        return err_set(err,
                       js_find(js_get(pod, "spec.volumes"), "name", name) ? ERR_RETRY : ERR_INVALID,
                       "cannot find volume \"%s\" to mount into container \"%s\"", name,
                       js_str(order, "container"));

    json_t *wanted = json_pack(
        "{sb ss ss sb si ss ss}", "selinux_relabel", js_bool(volume, "relabel"), "container_path",
        pod_mount_path(mount), "host_path", js_str(volume, "path"), "readonly",
        image || js_bool(mount, "readOnly") || js_bool(volume, "readOnly"), "propagation",
        propagation, image ? "image_sub_path" : "subpath", subpath, "volume", name);
    js_set(wanted, "image.user_specified_image", js_get(image, "reference"));
    if (text_among(js_str(mount, "recursiveReadOnly"), "Enabled IfPossible"))
        js_set(wanted, "recursive_read_only", json_true());
    js_append(order, "mounts", wanted);
    return true;
}

static json_t *order_of(const struct node *node, const json_t *pod, const json_t *container,
                        const json_t *pod_ips, const json_t *variables, struct err *err)
{
    const json_t *made = volumes_made(node, obj_uid(pod));
    json_t *order =
        json_pack("{so ss ss s[]}", "folder", js_string(volumes_folder(node, obj_uid(pod))),
                  "container", js_str(container, "name"), "terminationPath",
                  js_str(container, "terminationMessagePath"), "mounts");

    JS_EACH (mount, js_get(container, "volumeMounts"))
        if (!add_mount(order, pod, mount, made, variables, err))
            return NULL;
    if ((json_array_size(pod_ips) || js_bool(pod, "spec.hostNetwork")) &&
        !js_find(js_get(order, "mounts"), "container_path", HOSTS_FILE))
        js_set_str(order, "hosts",
                   pod_network_hosts(&node->options, pod, pod_ips,
                                     js_str(machine_last_stats(node), "hosts")));
    return order;
}

static bool add_file_mount(json_t *mounts, const char *container_path, const char *host_path)
{
    if (host_path)
        json_array_append(mounts, json_pack("{sb ss so}", "selinux_relabel", true, "container_path",
                                            container_path, "host_path", js_string(host_path)));
    return host_path;
}

static json_t *carry_out(const json_t *order)
{
    const char *folder = js_str(order, "folder"), *container = js_str(order, "container");
    json_t *mounts = js_get(order, "mounts");
    struct err err;

    JS_EACH (mount, mounts) {
        const char *path = js_str(mount, "host_path"), *subpath = js_str(mount, "subpath");

        if (*subpath && !(path = pod_folder_bind_subpath(folder, container, mount_index, path,
                                                         subpath, &err))) {
            (void)err_wrap(&err,
                           "failed to prepare subPath for volumeMount \"%s\" of container \"%s\"",
                           js_str(mount, "volume"), container);
            return background_task_failure(&err);
        }
        js_set_str(mount, "host_path", path);
        js_del_fields(mount, "subpath volume");
    }
    if (js_get(order, "hosts") &&
        !add_file_mount(mounts, HOSTS_FILE,
                        pod_folder_write_hosts(folder, js_str(order, "hosts"), &err)))
        return background_task_failure(&err);
    if (*js_str(order, "terminationPath") &&
        !add_file_mount(mounts, js_str(order, "terminationPath"),
                        pod_folder_make_termination_log(folder, container,
                                                        js_int(order, "restartCount"), &err)))
        return background_task_failure(&err);
    return json_pack("{so}", "mounts", mounts);
}

static void on_carried_out(void *arg, json_t *result)
{
    struct job *job = arg;

    xreplace(&job->result, js_dump(result));
    if (js_get(result, "error"))
        timer_start(&job->retry, RETRY_DELAY);
    pods_enqueue(job->node, key_namespace(job->key));
}

static void retry(void *arg)
{
    struct job *job = arg;

    job->order_hash = 0;
    pods_enqueue(job->node, key_namespace(job->key));
}

static struct job *job_for(struct node *node, const char *uid, const char *container)
{
    struct map_entry *slot = map_entry(&node->setups->jobs, key_join(uid, container));

    if (!slot->value) {
        struct job *job = slot->value = NEW(struct job);

        *job = (struct job){node, slot->key, .retry = {retry, job}};
    }
    return slot->value;
}

/* An earlier failure stands while the work is tried again, so that the status does not flicker. */
static const json_t *result_of(struct job *job, json_t *(*work)(const json_t *order),
                               const json_t *order, struct err *err)
{
    uint64_t hash = digest_number(js_dump(order), NULL);
    const json_t *result = js_parse_text(job->result);

    if (hash != job->order_hash && !job->task.running) {
        job->order_hash = hash;
        timer_stop(&job->retry);
        background_task_start(&job->task, work, order, on_carried_out, job);
    }
    if (js_get(result, "error"))
        return err_null(err, ERR_FAILED, "%s", js_str(result, "error"));
    return job->task.running ? err_null(err, ERR_RETRY, "its files are being made") : result;
}

/* Each start of the container reads the files anew. */
static const json_t *read_env_files(struct node *node, const json_t *pod, const json_t *container,
                                    int64_t restart_count, struct err *err)
{
    json_t *references = js_select(container, "env[].valueFrom.fileKeyRef");
    const char *uid = obj_uid(pod);

    if (!json_array_size(references))
        return json_object();

    const json_t *order = json_pack("{so so sI}", "folder", js_string(volumes_folder(node, uid)),
                                    "references", references, "restartCount", restart_count);
    struct job *job = job_for(node, uid, key_join(js_str(container, "name"), "env"));
    return js_get(result_of(job, env_files_read, order, err), "values");
}

static json_t *expand_each(const json_t *words, const json_t *variables)
{
    json_t *expanded = words ? json_array() : NULL;

    JS_EACH (word, words)
        js_add_str(expanded, environment_expand(js_str(word, ""), variables));
    return expanded;
}

enum setup_state setup_container(struct node *node, const json_t *pod, const json_t *container,
                                 const json_t *pod_ips, int64_t restart_count,
                                 struct container_setup *setup, struct err *err)
{
    const json_t *file_values = read_env_files(node, pod, container, restart_count, err);
    const json_t *variables =
        file_values ? variables_of(node, pod, container, pod_ips, file_values, err) : NULL;
    json_t *order = variables ? order_of(node, pod, container, pod_ips, variables, err) : NULL;
    json_t *mounts = NULL;

    if (order) {
        js_set_int(order, "restartCount", restart_count);
        mounts = js_get(result_of(job_for(node, obj_uid(pod), js_str(container, "name")), carry_out,
                                  order, err),
                        "mounts");
    }

    json_t *grant = mounts ? allocations_grant(node, pod, container, restart_count, err) : NULL;
    if (!grant || !volumes_add_devices(node, obj_uid(pod), container, grant, err))
        return err->kind == ERR_RETRY ? SETUP_PENDING : SETUP_FAILED;
    *setup = (struct container_setup){grant, json_array(),
                                      expand_each(js_get(container, "command"), variables),
                                      expand_each(js_get(container, "args"), variables), mounts};
    JS_EACH_KEY (name, value, variables)
        json_array_append(setup->envs, json_pack("{ss sO}", "key", name, "value", value));
    return SETUP_READY;
}

static void free_job(void *arg)
{
    struct job *job = arg;

    background_task_abandon(&job->task);
    timer_stop(&job->retry);
    free(job->result);
    free(job);
}

bool setup_forget(struct node *node, const char *uid)
{
    const char *prefix = scratch_printf("%s/", uid);
    bool is_idle = true;

    allocations_release(node, uid);
    MAP_EACH (slot, &node->setups->jobs) {
        if (!text_starts(slot->key, prefix))
            continue;
        if (((struct job *)slot->value)->task.running)
            is_idle = false;
        else
            free_job(map_remove(&node->setups->jobs, slot->key));
    }
    return is_idle;
}

bool setup_start(struct node *node, struct err *err UNUSED)
{
    node->setups = executor_alloc(node->executor, sizeof *node->setups);
    node->setups->services = cluster_cache_with(
        node->cluster, &RES_SERVICES, (struct cache_options){.without = "metadata.annotations"});
    cache_subscribe(node->setups->services,
                    (struct cache_listener){NULL, pods_on_cache_state, node});
    return true;
}

void setup_stop(struct node *node)
{
    cache_unsubscribe(node->setups->services, node);
    map_clear(&node->setups->jobs, free_job);
}
