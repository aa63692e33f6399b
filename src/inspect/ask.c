#include "inspect/ask.h"

#include "net/loop.h"

#define PAGE "limit=250"

struct wait {
    struct question *question;
    struct arena *arena;
    size_t *unanswered;
};

static void on_reply(void *arg, const struct kube_reply *reply)
{
    const struct wait *wait = arg;
    SCRATCH_IN(wait->arena);

    wait->question->reply = (struct kube_reply){
        reply->status,
        {scratch_strndup(reply->body.start, reply->body.len), reply->body.len},
        scratch_strdup(reply->reason),
        scratch_strdup(reply->message),
    };
    if (!--*wait->unanswered)
        loop_stop();
}

void ask_all(struct kube_client *client, struct question *questions, size_t count)
{
    struct wait *waits = scratch_alloc(count * sizeof *waits);
    size_t unanswered = count;

    for (size_t i = 0; i < count; i++) {
        waits[i] = (struct wait){&questions[i], scratch_arena(), &unanswered};
        kube_send(client, &(struct kube_request){.path = questions[i].path,
                                                 .accept = questions[i].accept,
                                                 .on_done = on_reply,
                                                 .arg = &waits[i]});
    }
    while (unanswered)
        loop_run();
}

static bool ask(struct kube_client *client, struct question *question, struct err *err)
{
    const struct kube_reply *reply = &question->reply;

    ask_all(client, question, 1);
    if (!kube_ok(reply))
        return err_set(err,
                       reply->status == 404   ? ERR_NOT_FOUND
                       : reply->status == 403 ? ERR_INVALID
                                              : ERR_FAILED,
                       "%s", reply->message);
    return (*reply->body.start == '{' && !scan_is_cut_short(reply->body)) ||
           err_set(err, ERR_FAILED, "the reply is not an API server's; check the kubeconfig");
}

json_t *ask_one(struct kube_client *client, const char *path, struct err *err)
{
    struct question question = {path};

    if (!ask(client, &question, err))
        return NULL;
    return js_parse(question.reply.body.start, question.reply.body.len, err);
}

json_t *ask_list(struct kube_client *client, struct question question, size_t limit,
                 bool (*keep)(const json_t *item, const void *arg), const void *arg,
                 struct err *err)
{
    struct arena *callers = scratch_arena();
    json_t *kept = json_array();
    const char *path = question.path, *token = "";

    do {
        SCRATCH;

        question.path = scratch_printf("%s&" PAGE "&continue=%s", path, text_url_escape(token));
        if (!ask(client, &question, err))
            return NULL;

        struct span items = scan_get(question.reply.body, "items");
        for (struct span item = {0}; js_len(kept, "") < limit && scan_next_item(items, &item);) {
            SCRATCH;
            json_t *tree = js_parse(item.start, item.len, NULL);

            js_del(tree, "metadata.managedFields");
            if (tree && (!keep || keep(tree, arg))) {
                SCRATCH_IN(callers);

                json_array_append(kept, js_copy(tree));
            }
        }
        SCRATCH_IN(callers);
        token = scan_str(question.reply.body, "metadata.continue");
    } while (*token && js_len(kept, "") < limit);
    return kept;
}
