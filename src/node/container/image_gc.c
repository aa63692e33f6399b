#include "node/container/image_gc.h"

#include "base/int.h"
#include "base/log.h"
#include "node/cri/cri.h"
#include "node/cri/runtime.h"
#include "node/pod/pods.h"
#include "node/resources/machine.h"
#include "node/resources/machine_stats.h"

#include <string.h>

enum {
    CHECKS_BETWEEN_LISTS = 6,
    CHECKS_OF_GRACE = 12, /* since an image was first seen or last used */
    PERCENT_TO_SPARE = 5, /* below the threshold, after a collection */
    MAX_LISTED = 50,
    MAX_NAMES = 5,
};

struct image_gc {
    char *last_used; /* JSON: monotonic times by image ID */
    char *listed, *sandbox_image;
    int64_t checks, reclaimed_at;
    bool is_listing, wants_all;
};

json_t *image_gc_list(const struct node *node)
{
    return js_parse_text(node->image_gc->listed);
}

static int largest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    int order = int_compare(js_int(b, "size"), js_int(a, "size"));

    return order ? order : strcmp(js_str(a, "id"), js_str(b, "id"));
}

static json_t *names_of(const json_t *image)
{
    return js_select_all(image, "repo_digests[] repo_tags[]");
}

static json_t *for_status(json_t *images)
{
    json_t *listed = json_array();

    js_sort(images, largest_first, NULL);
    JS_EACH (image, images) {
        json_t *names = names_of(image);

        while (json_array_size(names) > MAX_NAMES)
            json_array_remove(names, MAX_NAMES);
        if (image_index < MAX_LISTED)
            json_array_append(
                listed, json_pack("{so sI}", "names", names, "sizeBytes", js_int(image, "size")));
    }
    return listed;
}

static int64_t used_at(const json_t *last_used, const json_t *image)
{
    return js_int(json_object_get(last_used, js_str(image, "id")), "");
}

static int least_recent_first(const json_t *a, const json_t *b, void *last_used)
{
    return int_compare(used_at(last_used, a), used_at(last_used, b));
}

/* The runtime's settings may leave out the registry or the tag. */
static bool is_named(const json_t *image, const char *name)
{
    JS_EACH (item, *name ? names_of(image) : NULL) {
        const char *full = scratch_printf("/%s", js_str(item, ""));

        if (text_ends(full, scratch_printf("/%s", name)) ||
            text_ends(full, scratch_printf("/%s:latest", name)))
            return true;
    }
    return false;
}

json_t *image_gc_choose(const json_t *images, const json_t *last_used, int64_t cutoff,
                        const char *sandbox_image, int64_t bytes)
{
    json_t *sorted = json_copy((json_t *)images), *chosen = json_array();

    js_sort(sorted, least_recent_first, (void *)last_used);
    JS_EACH (image, sorted) {
        if (bytes <= 0 || used_at(last_used, image) > cutoff || js_bool(image, "pinned") ||
            is_named(image, sandbox_image))
            continue;
        json_array_append(chosen, js_get(image, "id"));
        bytes -= js_int(image, "size");
    }
    return chosen;
}

static json_t *note_use(struct node *node, const json_t *images, int64_t now)
{
    const json_t *before = js_parse_text(node->image_gc->last_used);
    json_t *last_used = json_object(), *in_use = json_object();

    JS_EACH (ref,
             js_select_all(runtime_all_containers(node), "[].image_ref [].mounts[].image.image"))
        json_object_set(in_use, js_str(ref, ""), json_true());
    JS_EACH (image, images) {
        json_t *time = json_object_get(before, js_str(image, "id"));
        bool is_used = json_object_get(in_use, js_str(image, "id"));

        JS_EACH (name, names_of(image))
            is_used |= json_object_get(in_use, js_str(name, "")) != NULL;
        json_object_set(last_used, js_str(image, "id"),
                        time && !is_used ? time : json_integer(now));
    }
    xreplace(&node->image_gc->last_used, js_dump(last_used));
    return last_used;
}

static int64_t bytes_to_free(const struct node *node)
{
    const json_t *stats = machine_last_stats(node);
    int64_t percent = machine_stats_signal(stats, "imagefs.available", "capacity") / 100;
    int64_t used = percent * 100 - machine_stats_signal(stats, "imagefs.available", "available");

    if (node->options.image_threshold >= 100)
        return 0;
    if (node->image_gc->wants_all)
        return INT64_MAX;
    return used > percent * node->options.image_threshold
               ? used - percent * (node->options.image_threshold - PERCENT_TO_SPARE)
               : 0;
}

static void on_removed(void *node UNUSED, const struct grpc_status *status, json_t *reply)
{
    if (!reply)
        log_warn("remove an unused image: %s", status->text);
}

static void on_images(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct node *node = arg;
    struct image_gc *gc = node->image_gc;
    json_t *images = js_select(reply, "images[]");
    int64_t now = clock_monotonic(), bytes = bytes_to_free(node);

    gc->is_listing = gc->wants_all = false;
    if (!reply)
        return;
    xreplace(&gc->listed, js_dump(for_status(images)));

    const json_t *last_used = note_use(node, images, now);
    if (!pods_all_read(node) || !gc->sandbox_image)
        return;
    JS_EACH (id,
             image_gc_choose(images, last_used, now - CHECKS_OF_GRACE * node->options.check_period,
                             gc->sandbox_image, bytes)) {
        log_info("removing unused image %s", js_str(id, ""));
        cri_call(node->cri, "RemoveImage", json_pack("{s{sO}}", "image", "image", id), CRI_TIMEOUT,
                 on_removed, node);
    }
}

/* Newer runtimes pin the image of their sandboxes. Older ones only name it in their settings. */
static void on_settings(void *arg, const struct grpc_status *status UNUSED, json_t *reply)
{
    struct node *node = arg;

    if (reply)
        xreplace(&node->image_gc->sandbox_image,
                 js_str(js_parse_text(js_str(reply, "info.config")), "sandboxImage"));
    cri_call(node->cri, "ListImages", NULL, CRI_TIMEOUT, on_images, node);
}

static void list_images(struct node *node)
{
    if (node->image_gc->is_listing)
        return;
    node->image_gc->is_listing = true;
    if (bytes_to_free(node))
        cri_call(node->cri, "Status", json_pack("{sb}", "verbose", true), CRI_TIMEOUT, on_settings,
                 node);
    else
        cri_call(node->cri, "ListImages", NULL, CRI_TIMEOUT, on_images, node);
}

void image_gc_check(struct node *node)
{
    if (node->image_gc->checks++ % CHECKS_BETWEEN_LISTS == 0)
        list_images(node);
}

bool image_gc_reclaim(struct node *node)
{
    struct image_gc *gc = node->image_gc;

    if (!gc->reclaimed_at || gc->checks + 1 - gc->reclaimed_at > CHECKS_OF_GRACE) {
        gc->reclaimed_at = gc->checks + 1;
        gc->wants_all = true;
        list_images(node);
    }
    return gc->wants_all;
}

bool image_gc_start(struct node *node, struct err *err UNUSED)
{
    node->image_gc = executor_alloc(node->executor, sizeof *node->image_gc);
    return true;
}

void image_gc_stop(struct node *node)
{
    free(node->image_gc->last_used);
    free(node->image_gc->listed);
    free(node->image_gc->sandbox_image);
}
