#include "manager/census.h"

#include "kube/object.h"

#define METADATA_LIST                                                                              \
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

enum {
    PAGE = 250
};

static json_t *look_up(struct census *census, const char *path, const char *accept)
{
    json_t *answer = json_object_get(census->answers, path);

    if (!answer && !js_find(census->questions, "path", path))
        json_array_append(census->questions, json_pack("{ss ss*}", "path", path, "accept", accept));
    return json_is_object(answer) ? answer : NULL;
}

json_t *census_get(struct census *census, const char *path)
{
    return look_up(census, path, NULL);
}

json_t *census_list(struct census *census, const struct resource *resource, const char *namespace,
                    bool metadata_only)
{
    const char *path = resource_path(resource, namespace, NULL, NULL), *next = "";
    json_t *items = json_array();

    do {
        const json_t *page = look_up(
            census, scratch_printf("%s?limit=%d&continue=%s", path, PAGE, text_url_escape(next)),
            metadata_only ? METADATA_LIST : NULL);

        if (!page)
            return NULL;
        json_array_extend(items, js_get(page, "items"));
        next = js_str(page, "metadata.continue");
    } while (*next);
    JS_EACH (item, items) {
        js_set_str(item, "apiVersion", resource->api_version);
        js_set_str(item, "kind", resource->kind);
    }
    return items;
}

bool census_advance(struct census *census)
{
    if (!census->answers)
        census->answers = json_object();
    census->questions = json_array();
    census->findings = census->examine(census, census->arg);
    return json_array_size(census->questions) > 0;
}

void census_answer(struct census *census, const json_t *question, const struct kube_reply *reply)
{
    const char *path = js_str(question, "path"), *rest = path;
    json_t *answer = kube_ok(reply) ? js_parse(reply->body.start, reply->body.len, NULL) : NULL;

    if (reply->status == 404)
        answer = json_object();
    json_object_set(census->answers, path, answer ? answer : json_null());
    if (json_is_object(answer) || census->failure)
        return;
    census->failure =
        scratch_printf("cannot read %s: %s", text_next(&rest, '?'), text_cut(reply->message, 300));
    census->may_pass = reply->status != 403;
}

struct round {
    struct census census;
    struct cluster *host;
    void (*then)(struct plan *plan, void *arg, const struct census *census);
    void *arg;
    size_t unanswered;
};

struct asked {
    struct round *round;
    const json_t *question;
};

static void ask_round(struct plan *plan, struct round *round);

static void on_answer(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct asked *asked = arg;

    census_answer(&asked->round->census, asked->question, reply);
    if (--asked->round->unanswered == 0)
        ask_round(plan, asked->round);
}

static void ask_round(struct plan *plan, struct round *round)
{
    if (!census_advance(&round->census)) {
        round->then(plan, round->arg, &round->census);
        return;
    }
    round->unanswered = json_array_size(round->census.questions);
    JS_EACH (question, round->census.questions) {
        struct asked *asked = scratch_alloc(sizeof *asked);

        *asked = (struct asked){round, question};
        plan_request(plan, round->host, "GET", js_str(question, "path"), NULL,
                     .accept = json_string_value(js_get(question, "accept")), .answered = on_answer,
                     .arg = asked, .alongside = question_index > 0);
    }
}

void census_plan(struct plan *plan, struct cluster *host, examiner_fn *examine, void *arg,
                 void (*then)(struct plan *plan, void *arg, const struct census *census))
{
    struct round *round = scratch_alloc(sizeof *round);

    *round = (struct round){{examine, arg}, host, then, arg};
    ask_round(plan, round);
}
