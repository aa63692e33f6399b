#include "node/background_task.h"

#include "net/loop.h"

static json_t *take_tree(struct background_task *task)
{
    json_t *tree = js_parse_text(task->text);

    xreplace(&task->text, NULL);
    return json_is_null(tree) ? NULL : tree;
}

static void run(void *arg)
{
    struct background_task *task = arg;

    task->text = xstrdup(js_dump(task->work(take_tree(task))));
}

static void finish(void *arg)
{
    struct background_task *task = arg;

    task->running = false;
    task->done(task->arg, take_tree(task));
}

void background_task_start(struct background_task *task, json_t *(*work)(const json_t *input),
                           const json_t *input, void (*done)(void *arg, json_t *result), void *arg)
{
    if (task->running)
        return;
    *task = (struct background_task){work, done, arg, xstrdup(js_dump(input)), true};
    loop_offload(run, finish, task);
}

void background_task_abandon(struct background_task *task)
{
    loop_abandon(task);
    free(task->text);
    *task = (struct background_task){0};
}

json_t *background_task_failure(const struct err *err)
{
    return json_pack("{so}", "error", js_string(err->text));
}
