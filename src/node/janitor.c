#include "node/janitor.h"

#include "base/file.h"
#include "base/log.h"
#include "node/chore.h"
#include "node/cri.h"
#include "node/log_files.h"
#include "node/runtime.h"
#include "node/volumes.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

struct janitor {
    struct chore chore;
};

/* POD_NAMESPACE_CONTAINER-ID.log, for LOGS/NAMESPACE_POD_UID/CONTAINER/N.log. */
static const char *link_name(const char *logs, const json_t *container)
{
    const char *rest = js_str(container, "log_path") + strlen(logs), *pod = text_next(&rest, '/');
    const char *namespace = text_next(&pod, '_'), *name = text_next(&pod, '_');

    if (!name)
        return NULL;
    return scratch_printf(
        "%s.log", text_cut(scratch_printf("%s_%s_%s-%s", name, namespace, js_str(container, "name"),
                                          js_str(container, "id")),
                           NAME_MAX - strlen(".log")));
}

/* They go beside a folder that has the usual name, in `containers`. */
static void keep_links(const char *logs, const json_t *containers)
{
    const char *folder = scratch_printf("%s/../containers", logs);
    const char **names = text_ends(logs, "/pods") && file_make_dirs(folder, 0755, &(struct err){0})
                             ? file_list(folder, &(struct err){0})
                             : NULL;
    json_t *wanted = json_object();

    if (!names)
        return;
    JS_EACH (container, containers)
        if (link_name(logs, container))
            json_object_set(wanted, link_name(logs, container), js_get(container, "log_path"));
    for (; *names; names++) {
        const char *link = scratch_printf("%s/%s", folder, *names);
        char target[PATH_MAX] = "";

        if (json_object_del(wanted, *names) && readlink(link, target, sizeof target - 1) > 0 &&
            text_starts(target, logs) && access(target, F_OK) && errno == ENOENT)
            unlink(link);
    }
    JS_EACH_KEY (name, target, wanted)
        if (symlink(js_str(target, ""), scratch_printf("%s/%s", folder, name)))
            return;
}

static json_t *do_round(const json_t *order)
{
    const char **folders = file_list(js_str(order, "pods"), &(struct err){0});
    json_t *result = json_object();

    keep_links(js_str(order, "logs"), js_get(order, "containers"));
    JS_EACH (container, js_get(order, "containers")) {
        const char *path = js_str(container, "log_path");

        if (js_bool(container, "isRunning") &&
            log_files_rotate(path, js_int(order, "maxBytes"), js_int(order, "maxFiles"),
                             clock_now()))
            js_append(result, "reopen", js_get(container, "id"));
        if (js_int(container, "oldestAttempt"))
            log_files_remove_before(path, js_int(container, "oldestAttempt"));
    }
    for (; folders && *folders; folders++)
        js_append(result, "uids", js_string(*folders));
    return result;
}

/* It keeps writing to the part that was moved aside, and is asked again in the next round. */
static void on_reopened(void *node UNUSED, const struct grpc_status *status, json_t *reply)
{
    if (!reply)
        log_debug("reopen a container's log: %s", status->text);
}

static void on_round(void *arg, json_t *result)
{
    struct node *node = arg;

    JS_EACH (id, js_get(result, "reopen"))
        cri_call(node->cri, "ReopenContainerLog", json_pack("{sO}", "id", id), CRI_TIMEOUT,
                 on_reopened, node);
    volumes_purge_gone(node, js_get(result, "uids"));
}

static void add_containers(json_t *order, const json_t *containers)
{
    JS_EACH (container, containers) {
        const char *name = js_str(container, "metadata.name"),
                   *path = js_str(container, "log_path");
        bool is_oldest =
            !js_is(json_array_get(containers, container_index + 1), "metadata.name", name);

        if (text_starts(path, js_str(order, "logs")))
            js_append(order, "containers",
                      json_pack("{ss ss ss sb sI}", "id", js_str(container, "id"), "name", name,
                                "log_path", path, "isRunning",
                                js_int(container, "state") == CONTAINER_RUNNING, "oldestAttempt",
                                is_oldest ? js_int(container, "metadata.attempt") : 0));
    }
}

void janitor_check(struct node *node)
{
    json_t *order = json_pack("{so so sI sI}", "pods", js_string(volumes_folder(node, "")), "logs",
                              js_string(node->options.log_dir), "maxBytes",
                              node->options.log_max_bytes, "maxFiles", node->options.log_max_files);

    /* A runtime that is away could not open a new file. */
    JS_EACH (uid, runtime_problem(node) ? NULL : runtime_uids(node))
        add_containers(order, runtime_containers(node, js_str(uid, "")));
    chore_start(&node->janitor->chore, do_round, order, on_round, node);
}

bool janitor_start(struct node *node, struct err *err)
{
    node->janitor = executor_alloc(node->executor, sizeof *node->janitor);
    return file_make_dirs(node->options.log_dir, 0755, err);
}

void janitor_stop(struct node *node)
{
    chore_abandon(&node->janitor->chore);
}
