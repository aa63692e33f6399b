#include "node/pod/manifests.h"

#include "base/file.h"
#include "base/log.h"
#include "base/yaml.h"
#include "net/loop.h"
#include "node/events.h"
#include "node/pod/pods.h"
#include "node/pod/static_pod.h"

#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

/* For what no notice tells of: a folder that appears, or the target of a link. */
#define READ_PERIOD (20 * SECOND)
/* Editors move a file away before they write it anew. */
#define SETTLING (SECOND / 4)

struct manifests {
    struct timer next;
    int notices;
    struct event *on_notice;
    struct map broken; /* path -> why */
    bool is_unlisted;
};

void manifests_read_soon(struct node *node)
{
    if (node->options.static_pods)
        timer_start(&node->pods->manifests->next, SETTLING);
}

bool manifests_is_broken(const struct node *node, const char *path)
{
    const struct manifests *manifests = node->pods->manifests;

    return path && *path && (manifests->is_unlisted || map_get(&manifests->broken, path));
}

static void report(struct node *node, struct map *broken, const char *path, const char *why)
{
    json_t *own = obj_new(&RES_NODES, NULL, node->options.name);

    map_put(broken, path, xstrdup(why));
    if (text_eq(map_get(&node->pods->manifests->broken, path), why))
        return;
    /* kubectl finds a Node's Events by this, and it is known before the Node is. */
    js_set_str(own, "metadata.uid", node->options.name);
    log_warn("static pod: %s", why);
    events_add(node, own, NULL, "Warning", "InvalidStaticPod", "%s", why);
}

static json_t *read_pod(const struct node *node, const char *path, const json_t *others,
                        struct err *err)
{
    struct yaml_tree tree;

    if (!yaml_read(&tree, path, err))
        return NULL;

    json_t *pod = static_pod_from(tree.root, path, node->options.name, err);
    JS_EACH_KEY (uid, other, pod ? others : NULL) {
        if (text_eq(obj_key(other), obj_key(pod)))
            return err_null(err, ERR_INVALID, "%s: %s has a pod of that name already", path,
                            obj_annotation(other, ANNOTATION_MANIFEST));
    }
    if (!pod)
        err_wrap(err, "%s", path);
    return pod;
}

static bool is_manifest(const char *path)
{
    struct stat about;

    return !text_ends(path, "~") && !stat(path, &about) && S_ISREG(about.st_mode);
}

/* By UID. */
static json_t *read_pods(struct node *node)
{
    struct manifests *manifests = node->pods->manifests;
    const char *folder = node->options.static_pods;
    struct err err = {0};
    struct map broken = {0};
    json_t *pods = json_object();
    const char **names = file_list(folder, &err);

    manifests->is_unlisted = !names && err.kind != ERR_NOT_FOUND;
    if (manifests->is_unlisted)
        report(node, &broken, folder, err.text);
    for (; names && *names; names++) {
        const char *path = scratch_printf("%s/%s", folder, *names);

        if (!is_manifest(path))
            continue;

        json_t *pod = read_pod(node, path, pods, &err);
        if (pod)
            json_object_set(pods, obj_uid(pod), pod);
        else
            report(node, &broken, path, err.text);
    }

    bool has_changed = !node->pods->knows_static_pods || broken.count || manifests->broken.count;
    map_clear(&manifests->broken, free);
    manifests->broken = broken;
    node->pods->knows_static_pods = true;
    if (has_changed)
        pods_enqueue_all(node);
    return pods;
}

static void read_folder(void *arg)
{
    struct node *node = arg;
    struct manifests *manifests = node->pods->manifests;

    inotify_add_watch(manifests->notices, node->options.static_pods,
                      IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB);
    timer_start(&manifests->next, READ_PERIOD);

    const json_t *pods = read_pods(node);
    MAP_EACH (slot, &node->pods->records) {
        struct pod_record *record = slot->value;

        if (record->is_static && !record->is_gone && !json_object_get(pods, record->uid) &&
            !manifests_is_broken(node, obj_annotation(record_wanted(record), ANNOTATION_MANIFEST)))
            record_abandon(record, NULL);
    }
    JS_EACH_KEY (uid, pod, pods)
        if (!record_get(node, uid))
            reconciler_enqueue(node->pods->mirrors, record_put(node, pod, true)->key);
}

static void on_notice(evutil_socket_t fd, short what UNUSED, void *node)
{
    char notices[4096];

    while (read(fd, notices, sizeof notices) > 0)
        manifests_read_soon(node);
}

void manifests_start(struct node *node)
{
    struct manifests *manifests = NEW_WITH(struct manifests, {read_folder, node}, -1);

    node->pods->manifests = manifests;
    if (!node->options.static_pods)
        return;
    timer_start(&manifests->next, 0);
    manifests->notices = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (manifests->notices >= 0) {
        manifests->on_notice =
            event_new(loop_base(), manifests->notices, EV_READ | EV_PERSIST, on_notice, node);
        event_add(manifests->on_notice, NULL);
    }
}

void manifests_stop(struct node *node)
{
    struct manifests *manifests = node->pods->manifests;

    timer_stop(&manifests->next);
    if (manifests->on_notice) {
        event_free(manifests->on_notice);
        close(manifests->notices);
    }
    map_clear(&manifests->broken, free);
    free(manifests);
}
