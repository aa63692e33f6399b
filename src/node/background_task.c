#include "node/background_task.h"

#include "net/loop.h"

#include <string.h>

static json_t *take_tree(struct chore *chore)
{
    json_t *tree = js_parse(chore->text, strlen(chore->text), NULL);

    xreplace(&chore->text, NULL);
    return json_is_null(tree) ? NULL : tree;
}

static void run(void *arg)
{
    struct chore *chore = arg;

    chore->text = xstrdup(js_dump(chore->work(take_tree(chore))));
}

static void finish(void *arg)
{
    struct chore *chore = arg;

    chore->running = false;
    chore->done(chore->arg, take_tree(chore));
}

void chore_start(struct chore *chore, json_t *(*work)(const json_t *input), const json_t *input,
                 void (*done)(void *arg, json_t *result), void *arg)
{
    if (chore->running)
        return;
    *chore = (struct chore){work, done, arg, xstrdup(js_dump(input)), true};
    loop_offload(run, finish, chore);
}

void chore_abandon(struct chore *chore)
{
    loop_abandon(chore);
    free(chore->text);
    *chore = (struct chore){0};
}

json_t *chore_failure(const struct err *err)
{
    return json_pack("{so}", "error", js_string(err->text));
}
