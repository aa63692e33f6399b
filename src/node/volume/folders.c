/* A folder is filled under a hidden name and then renamed, and is renamed before it is emptied. So
 * one that has its name is whole, and a job that a crash has cut short is simply done again. */
#include "node/volume/folders.h"

#include "base/file.h"
#include "contract/folder_order.h"
#include "net/loop.h"
#include "node/volume/tree.h"
#include "node/volume/tree_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_COPIES = 2
};

struct folders {
    struct folders_options options;
    struct cache *orders;
    struct reconciler *reconciler;
    struct map jobs; /* by the folder's name */
    unsigned copies; /* under way */
};

/* The work for an order, until its outcome has been reported. */
struct job {
    struct folders *folders;
    const char *name;
    char *uid, *action, *source; /* of the order */
    atomic_bool cancelled;
    bool running;
    unsigned failures;
    int64_t retry_at;
    int64_t made_at; /* of the folder */
    struct err err;
};

static const char *path_of(const struct job *job, const char *prefix, const char *name)
{
    return scratch_printf("%s/%s%s", job->folders->options.root, prefix, name);
}

static const char *hidden_path(const struct job *job)
{
    return path_of(job, ".", job->name);
}

static bool find(struct job *job)
{
    const char *path = path_of(job, "", job->name);
    struct stat status;

    if (lstat(path, &status))
        return err_errno(&job->err, "find %s", path);
    job->made_at = status.st_ctime * SECOND;
    return S_ISDIR(status.st_mode) || err_set(&job->err, ERR_INVALID, "%s is not a folder", path);
}

static bool fill(struct job *job)
{
    const char *draft = hidden_path(job);

    if (!job->source)
        return (!mkdir(draft, 0) && !chmod(draft, 0777)) || err_errno(&job->err, "make %s", draft);
    if (!tree_copy(path_of(job, "", job->source), draft, &job->cancelled, &job->err))
        return false;

    AUTO_FD int root = open(job->folders->options.root, O_RDONLY | O_CLOEXEC);
    return (root >= 0 && !syncfs(root)) || err_errno(&job->err, "write %s", draft);
}

static bool make(struct job *job)
{
    struct err ignored;

    if (find(job) || job->err.kind != ERR_NOT_FOUND)
        return job->err.kind == ERR_NONE;
    if (file_make_dirs(job->folders->options.root, 0700, &job->err) &&
        tree_remove(hidden_path(job), &job->err) && fill(job))
        return file_move(hidden_path(job), path_of(job, "", job->name), &job->err) && find(job);
    tree_remove(hidden_path(job), &ignored);
    return false;
}

static bool discard(struct job *job)
{
    return tree_remove(hidden_path(job), &job->err) &&
           (file_move(path_of(job, "", job->name), hidden_path(job), &job->err) ||
            job->err.kind == ERR_NOT_FOUND) &&
           tree_remove(hidden_path(job), &job->err);
}

static void work(void *arg)
{
    struct job *job = arg;
    bool ok;

    if (!folder_name_is_valid(job->name) || (job->source && !folder_name_is_valid(job->source)))
        ok = err_set(&job->err, ERR_INVALID, "that is not the name of a folder");
    else if (text_eq(job->action, FOLDER_MAKE))
        ok = make(job);
    else
        ok = text_eq(job->action, FOLDER_REMOVE) ? discard(job) : find(job);
    if (ok)
        job->err.kind = ERR_NONE;
}

static void on_worked(void *arg)
{
    struct job *job = arg;

    job->running = false;
    job->folders->copies -= job->source != NULL;
    job->retry_at = clock_now() + clock_backoff(job->failures++, SECOND, 5 * MINUTE);
    reconciler_enqueue(job->folders->reconciler, job->name);
    reconciler_enqueue_all(job->folders->reconciler, cache_keys(job->folders->orders, NULL));
}

static void free_job(void *arg)
{
    struct job *job = arg;

    job->cancelled = true;
    if (job->running)
        loop_abandon(job);
    free(job->uid);
    free(job->action);
    free(job->source);
    free(job);
}

static const char *source_of(const json_t *order)
{
    return js_is(order, "spec.action", FOLDER_MAKE)
               ? json_string_value(js_get(order, "spec.source"))
               : NULL;
}

static bool start_job(void *folders, const json_t *order, struct err *err UNUSED)
{
    struct folders *self = folders;
    struct map_entry *slot = map_entry(&self->jobs, obj_name(order));
    struct job *job = slot->value;

    if (!job)
        job = slot->value =
            NEW_WITH(struct job, self, slot->key, xstrdup(obj_uid(order)),
                     xstrdup(js_str(order, "spec.action")), xstrdup(source_of(order)));
    job->running = true;
    job->err.kind = ERR_NONE;
    self->copies += job->source != NULL;
    loop_offload(work, on_worked, job);
    return true;
}

static const struct operation carry_out = {"carry out the order", start_job};

static bool is_open(const struct folders *self, const json_t *order)
{
    return js_is(order, "spec.node", self->options.node_name) && !folder_order_is_done(order);
}

/* A folder is removed only after the copies that were ordered before, and never during one. */
static bool must_wait(const struct folders *self, const json_t *order)
{
    const struct job *at_source = source_of(order) ? map_get(&self->jobs, source_of(order)) : NULL;

    if (source_of(order))
        return self->copies == MAX_COPIES || (at_source && at_source->running);
    JS_EACH (other,
             js_is(order, "spec.action", FOLDER_REMOVE) ? cache_list(self->orders, NULL) : NULL)
        if (is_open(self, other) && text_eq(source_of(other), obj_name(order)))
            return true;
    return false;
}

static void plan_report(struct plan *plan, const struct folders *self, const struct job *job,
                        const json_t *order)
{
    json_t *desired = json_object();

    if (job->err.kind) {
        js_set_str(desired, "status.failure", job->err.text);
        plan_again_at(plan, job->retry_at);
    } else {
        js_set_str(desired, "status.done", job->action);
        js_set_str(desired, "status.path", path_of(job, "", job->name));
        js_set_str(desired, "status.time", job->made_at ? clock_format(job->made_at) : NULL);
    }
    plan_status(plan, self->orders, order, desired, .silent = true);
}

static bool cancel(void *job, const json_t *order UNUSED, struct err *err UNUSED)
{
    ((struct job *)job)->cancelled = true;
    return true;
}

static void plan_order(struct plan *plan, void *context, const char *name)
{
    static const struct operation cancelling = {"cancel an order", cancel};
    struct folders *self = context;
    const json_t *order = cache_get(self->orders, name);
    struct job *job = map_get(&self->jobs, name);

    if (job && !(is_open(self, order) && text_eq(job->uid, obj_uid(order)) &&
                 js_is(order, "spec.action", job->action))) {
        if (job->running) {
            plan_operate(plan, &cancelling, job, order);
            return;
        }
        free_job(map_remove(&self->jobs, name));
        job = NULL;
    }
    if (!is_open(self, order) || (job && job->running))
        return;
    if (job && (!job->err.kind || plan->now < job->retry_at))
        plan_report(plan, self, job, order);
    else if (!must_wait(self, order))
        plan_operate(plan, &carry_out, self, order);
}

static void on_order(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    const char *source = source_of(cache_event_before(event));

    reconciler_enqueue(reconciler, event->key);
    if (source)
        reconciler_enqueue(reconciler, source);
}

/* The label leads claims here, so it is set only where there are orders to read. */
static void plan_label(struct plan *plan, void *context, const char *name)
{
    const struct folders *self = context;
    const json_t *node = cache_get(self->options.node_cache, name);
    json_t *desired = js_copy(node);

    if (!node || !text_eq(name, self->options.node_name))
        return;
    obj_set_label(desired, LABEL_FOLDERS, "true");
    plan_update(plan, self->options.node_cache, node, desired, .owned = "metadata.labels");
}

void folders_start(const struct folders_options *options)
{
    struct folders *self = executor_alloc(options->executor, sizeof *self);
    struct reconciler *labeller = reconciler_new(options->executor, "folders", plan_label, self);

    *self = (struct folders){*options, cluster_cache(options->cluster, &RES_FOLDER_ORDERS),
                             reconciler_new(options->executor, "folders", plan_order, self)};
    {
        SCRATCH_IN(executor_arena(options->executor));

        self->options.root = scratch_strdup(options->root);
    }
    executor_own_map(options->executor, &self->jobs, free_job);
    reconciler_watch(self->reconciler, self->orders, on_order);
    reconciler_watch(labeller, options->node_cache, NULL);
    reconciler_needs(labeller, self->orders);
}
