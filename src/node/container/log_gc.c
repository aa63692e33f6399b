#include "node/container/log_gc.h"

#include "base/file.h"
#include "base/log.h"
#include "node/background_task.h"
#include "node/container/log_files.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/volume/volumes.h"

static json_t *do_round(const json_t *order)
{
    const char **folders = file_list(js_str(order, "pods"), &(struct err){0});
    json_t *result = json_object();

    JS_EACH_KEY (id, path, js_get(order, "logs"))
        if (log_files_rotate(js_str(path, ""), js_int(order, "maxBytes"), js_int(order, "maxFiles"),
                             clock_now()))
            js_append(result, "reopen", js_string(id));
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

void log_gc_check(struct node *node)
{
    json_t *order = json_pack("{so sI sI}", "pods", js_string(volumes_folder(node, "")), "maxBytes",
                              node->options.log_max_bytes, "maxFiles", node->options.log_max_files);

    /* A runtime that is away could not open a new file. */
    JS_EACH (container, runtime_problem(node) ? NULL : runtime_all_containers(node))
        if (js_int(container, "state") == CONTAINER_RUNNING && js_get(container, "log_path"))
            js_set_entry(order, "logs", js_str(container, "id"), js_get(container, "log_path"));
    background_task_start(node->log_gc, do_round, order, on_round, node);
}

bool log_gc_start(struct node *node, struct err *err)
{
    node->log_gc = executor_alloc(node->executor, sizeof *node->log_gc);
    return file_make_dirs(node->options.log_dir, 0755, err);
}

void log_gc_stop(struct node *node)
{
    background_task_abandon(node->log_gc);
}
