#include "node/stats/disk_usage.h"

#include "base/int.h"
#include "node/background_task.h"
#include "node/cri/cri.h"
#include "node/resources/kernel_files.h"
#include "node/volume/tree.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#define PATIENCE (2 * SECOND)
#define RUNTIME_TIMEOUT (30 * SECOND)
#define SHORTEST_REST (10 * SECOND)
#define LONGEST_REST (5 * MINUTE)

enum {
    REST_PER_WORK = 20
};

struct disk_usage {
    struct node *node;
    void (*on_measured)(void *arg);
    void *arg;
    char *order; /* while the runtime is asked */
    char *last;
    int64_t began_at, due_at; /* monotonic */
    struct background_task task;
};

/* NULL unless `path` is a folder. */
static json_t *file_system_of(const char *path)
{
    struct statvfs disk;

    if (!*path || statvfs(scratch_printf("%s/.", path), &disk))
        return NULL;

    json_int_t block = (json_int_t)disk.f_frsize;
    return json_pack("{ss sI sI sI sI sI sI}", "time", clock_format(clock_now()), "availableBytes",
                     (json_int_t)disk.f_bavail * block, "capacityBytes",
                     (json_int_t)disk.f_blocks * block, "usedBytes",
                     (json_int_t)(disk.f_blocks - disk.f_bfree) * block, "inodesFree",
                     (json_int_t)disk.f_ffree, "inodes", (json_int_t)disk.f_files, "inodesUsed",
                     (json_int_t)(disk.f_files - disk.f_ffree));
}

static json_t *part_of(const json_t *file_system, int64_t bytes, int64_t inodes)
{
    json_t *part = js_pick(file_system, "time availableBytes capacityBytes inodesFree inodes");

    js_set_int(part, "usedBytes", bytes);
    js_set_int(part, "inodesUsed", inodes);
    return part;
}

static json_t *reported_part_of(const json_t *file_system, const json_t *usage)
{
    return part_of(file_system, js_int(usage, "used_bytes.value"),
                   js_int(usage, "inodes_used.value"));
}

static json_t *walk(const char *path)
{
    const json_t *file_system = file_system_of(path);
    struct tree_size size = tree_measure(path);
    json_t *part = part_of(file_system, size.bytes, size.inodes);

    js_set(part, "isLocal", json_true());
    return file_system ? part : NULL;
}

const char *disk_usage_device(const char *numbers)
{
    const char *about = kernel_text(scratch_printf("/sys/dev/block/%s/uevent", numbers));

    return *about ? scratch_printf("/dev/%s", kernel_line(about, "DEVNAME=")) : numbers;
}

static json_t *with_device(json_t *stats, const char *path)
{
    struct stat status;

    if (!stats || stat(path, &status))
        return NULL;
    js_set_str(
        stats, "device",
        disk_usage_device(scratch_printf("%u:%u", major(status.st_dev), minor(status.st_dev))));
    return stats;
}

static json_t *measure(const json_t *order)
{
    const char *data = js_str(order, "dataDir"), *images = js_str(order, "images.fs_id.mountpoint");
    const json_t *image_disk = file_system_of(images);
    json_t *result = json_object();

    js_set(result, "node", with_device(file_system_of(data), data));
    js_set(result, "images",
           with_device(reported_part_of(image_disk, js_get(order, "images")), images));
    JS_EACH_KEY (id, layer, image_disk ? js_get(order, "layers") : NULL)
        js_set_entry(result, "layers", id, reported_part_of(image_disk, layer));
    JS_EACH (folder, js_get(order, "logs"))
        js_set_entry(result, "folders", js_str(folder, ""), walk(js_str(folder, "")));
    JS_EACH (volume, js_get(order, "volumes")) {
        const char *path = js_str(volume, "path");

        js_set_entry(result, "folders", path,
                     js_bool(volume, "isOwn") && !tree_is_mount(path) ? walk(path)
                                                                      : file_system_of(path));
    }
    return result;
}

static void on_result(void *arg, json_t *result)
{
    struct disk_usage *usage = arg;
    int64_t now = clock_monotonic(), rest = REST_PER_WORK * (now - usage->began_at);

    xreplace(&usage->last, js_dump(result));
    usage->due_at = now + int_min(int_max(rest, SHORTEST_REST), LONGEST_REST);
    usage->on_measured(usage->arg);
}

static void on_layers(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct disk_usage *usage = arg;
    json_t *order = js_parse_text(usage->order);

    xreplace(&usage->order, NULL);
    JS_EACH (stats, js_get(reply, "stats"))
        js_set_entry(order, "layers", js_str(stats, "attributes.id"),
                     js_get(stats, "writable_layer"));
    background_task_start(&usage->task, measure, order, on_result, usage);
}

static void on_images(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct disk_usage *usage = arg;
    json_t *order = js_parse_text(usage->order);

    js_set(order, "images", json_array_get(js_get(reply, "image_filesystems"), 0));
    xreplace(&usage->order, js_dump(order));
    cri_call(usage->node->cri, "ListContainerStats", NULL, RUNTIME_TIMEOUT, on_layers, usage);
}

int64_t disk_usage_refresh(struct disk_usage *usage, const json_t *inventory)
{
    int64_t now = clock_monotonic();

    if (!usage->order && !usage->task.running) {
        if (now < usage->due_at)
            return 0;
        usage->began_at = now;
        usage->order =
            xstrdup(js_dump(json_pack("{ss so so}", "dataDir", js_str(inventory, "dataDir"), "logs",
                                      js_select(inventory, "pods[].containers[].logs"), "volumes",
                                      js_select(inventory, "pods[].volumes[]"))));
        cri_call(usage->node->cri, "ImageFsInfo", NULL, RUNTIME_TIMEOUT, on_images, usage);
    }
    return int_max(usage->began_at + PATIENCE - now, 0);
}

json_t *disk_usage_last(const struct disk_usage *usage)
{
    return js_parse_text(usage->last);
}

struct disk_usage *disk_usage_new(struct node *node, void (*on_measured)(void *arg), void *arg)
{
    return NEW_WITH(struct disk_usage, node, on_measured, arg);
}

void disk_usage_free(struct disk_usage *usage)
{
    cri_forget(usage->node->cri, usage);
    background_task_abandon(&usage->task);
    free(usage->order);
    free(usage->last);
    free(usage);
}
