#include "admin/host_survey.h"

#include "kube/object.h"

#define METADATA_LIST                                                                              \
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

enum {
    PAGE = 250,
    PAGE_TO_WEIGH = 25, /* of up to 1 MiB each */
};

static json_t *look_up(struct host_survey *survey, json_t *question)
{
    const char *path = js_str(question, "path");
    json_t *answer = json_object_get(survey->answers, path);

    if (!answer && !js_find(survey->questions, "path", path))
        json_array_append(survey->questions, question);
    return json_is_object(answer) ? answer : NULL;
}

json_t *host_survey_get(struct host_survey *survey, const char *path)
{
    return look_up(survey, json_pack("{ss}", "path", path));
}

static json_t *look_up_pages(struct host_survey *survey, const json_t *question)
{
    json_t *pages = json_array();
    const char *next = "";

    do {
        json_t *step = js_copy(question), *page;

        js_set_str(
            step, "path",
            scratch_printf("%s&continue=%s", js_str(question, "path"), text_url_escape(next)));
        if (!(page = look_up(survey, step)))
            return NULL;
        json_array_append(pages, page);
        next = js_str(page, "metadata.continue");
    } while (*next);
    return pages;
}

int64_t host_survey_weigh(struct host_survey *survey, const struct resource *resource,
                          const char *namespace, const char *labels)
{
    const char *path = scratch_printf("%s?limit=%d&labelSelector=%s",
                                      resource_path(resource, namespace, NULL, NULL), PAGE_TO_WEIGH,
                                      text_url_escape(labels));
    int64_t bytes = 0;

    JS_EACH (page, look_up_pages(survey, json_pack("{ss sb}", "path", path, "weighs", true)))
        bytes += js_int(page, "bytes");
    return bytes;
}

json_t *host_survey_list(struct host_survey *survey, const struct resource *resource,
                         const char *namespace, bool metadata_only)
{
    const char *path =
        scratch_printf("%s?limit=%d", resource_path(resource, namespace, NULL, NULL), PAGE);
    json_t *items =
        js_select(look_up_pages(survey, json_pack("{ss ss*}", "path", path, "accept",
                                                  metadata_only ? METADATA_LIST : NULL)),
                  "[].items[]");

    JS_EACH (item, items) {
        js_set_str(item, "apiVersion", resource->api_version);
        js_set_str(item, "kind", resource->kind);
    }
    return items;
}

bool host_survey_advance(struct host_survey *survey)
{
    if (!survey->answers)
        survey->answers = json_object();
    survey->questions = json_array();
    survey->findings = survey->check(survey, survey->arg);
    return json_array_size(survey->questions) > 0;
}

static json_t *read_body(const json_t *question, struct span body)
{
    if (!js_bool(question, "weighs"))
        return js_parse(body.start, body.len, NULL);
    return json_pack("{sI so?}", "bytes", (json_int_t)scan_get(body, "items").len, "metadata",
                     scan_tree(body, "metadata"));
}

void host_survey_answer(struct host_survey *survey, const json_t *question,
                        const struct kube_reply *reply)
{
    const char *path = js_str(question, "path"), *rest = path;
    json_t *answer = kube_ok(reply) ? read_body(question, reply->body) : NULL;

    if (reply->status == 404)
        answer = json_object();
    json_object_set(survey->answers, path, answer ? answer : json_null());
    if (json_is_object(answer) || survey->failure)
        return;
    survey->failure =
        scratch_printf("cannot read %s: %s", text_next(&rest, '?'), text_cut(reply->message, 300));
    survey->may_pass = reply->status != 403;
}

struct round {
    struct host_survey survey;
    struct cluster *host;
    void (*then)(struct plan *plan, void *arg, const struct host_survey *survey);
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

    host_survey_answer(&asked->round->survey, asked->question, reply);
    if (--asked->round->unanswered == 0)
        ask_round(plan, asked->round);
}

static void ask_round(struct plan *plan, struct round *round)
{
    if (!host_survey_advance(&round->survey)) {
        round->then(plan, round->arg, &round->survey);
        return;
    }
    round->unanswered = json_array_size(round->survey.questions);
    JS_EACH (question, round->survey.questions) {
        struct asked *asked = scratch_alloc(sizeof *asked);

        *asked = (struct asked){round, question};
        plan_request(plan, round->host, "GET", js_str(question, "path"), NULL,
                     .accept = json_string_value(js_get(question, "accept")), .answered = on_answer,
                     .arg = asked, .alongside = question_index > 0);
    }
}

void host_survey_plan(struct plan *plan, struct cluster *host, host_check_fn *check, void *arg,
                      void (*then)(struct plan *plan, void *arg, const struct host_survey *survey))
{
    struct round *round = scratch_alloc(sizeof *round);

    *round = (struct round){{check, arg}, host, then, arg};
    ask_round(plan, round);
}
