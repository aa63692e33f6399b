#include "admin/host_survey.h"

enum {
    PAGE = 250,
    PAGE_TO_WEIGH = 25, /* of up to 1 MiB each */
};

/* A question has `path`, and maybe `accept`, `weighs` or `need`. Its answer is an object, or else
 * [status, message]. */
static json_t *look_up(struct host_survey *survey, json_t *question)
{
    const char *path = js_str(question, "path"), *rest = path;
    json_t *answer = json_object_get(survey->answers, path);
    int64_t need = js_int(question, "need"), status = js_int(json_array_get(answer, 0), "");

    if (!answer && !js_find(survey->questions, "path", path))
        json_array_append(survey->questions, question);
    if (!json_is_array(answer))
        return answer;
    if (!survey->failure && need != READ_IF_POSSIBLE &&
        !(need == READ_IF_ALLOWED && status == STATUS_FORBIDDEN)) {
        survey->failure = scratch_printf("cannot read %s: %s", text_next(&rest, '?'),
                                         js_str(json_array_get(answer, 1), ""));
        survey->failure_status = (int)status;
    }
    return json_null();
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
        page = look_up(survey, step);
        if (!json_is_object(page))
            return NULL;
        json_array_append(pages, page);
        next = js_str(page, "metadata.continue");
    } while (*next);
    return pages;
}

int64_t host_survey_weigh(struct host_survey *survey, const struct resource *resource,
                          const char *namespace, const char *labels)
{
    const char *path =
        session_list_path(resource, namespace, (struct session_query){labels}, PAGE_TO_WEIGH);
    int64_t bytes = 0;

    JS_EACH (page, look_up_pages(survey, json_pack("{ss sb}", "path", path, "weighs", true)))
        bytes += js_int(page, "bytes");
    return bytes;
}

static json_t *read_list(struct host_survey *survey, const struct host_query *query)
{
    const json_t *pages = look_up_pages(
        survey,
        json_pack("{ss si ss*}", "path",
                  session_list_path(query->resource, query->namespace, query->list, PAGE), "need",
                  query->need, "accept", query->list.metadata_only ? ACCEPT_METADATA_LIST : NULL));
    json_t *items = pages ? js_select(pages, "[].items[]") : NULL;

    JS_EACH (item, items) {
        js_set_str(item, "apiVersion", query->resource->api_version);
        js_set_str(item, "kind", query->resource->kind);
    }
    return items;
}

json_t *host_survey_query(struct host_survey *survey, const struct host_query *query)
{
    json_t *answer;

    if (survey->cached && survey->cached(survey->caches, query, &answer))
        return answer;
    if (!query->name)
        return read_list(survey, query);
    answer = look_up(survey,
                     json_pack("{ss si}", "path",
                               resource_path(query->resource, query->namespace, query->name, NULL),
                               "need", query->need));
    return json_is_null(answer) || json_object_size(answer) ? answer : NULL;
}

bool host_survey_is_complete(const struct host_survey *survey)
{
    return !survey->failure && !json_array_size(survey->questions);
}

bool host_survey_may_pass(const struct host_survey *survey)
{
    return survey->failure && survey->failure_status != STATUS_FORBIDDEN &&
           survey->failure_status != STATUS_UNAUTHORIZED;
}

/* Returns how many questions are to be answered. */
static size_t advance(struct host_survey *survey)
{
    if (!survey->answers)
        survey->answers = json_object();
    survey->questions = json_array();
    survey->failure = NULL;
    survey->findings = survey->check(survey, survey->arg);
    return json_array_size(survey->questions);
}

static json_t *read_body(const json_t *question, struct span body)
{
    if (!js_bool(question, "weighs"))
        return js_parse(body.start, body.len, NULL);
    return json_pack("{sI so?}", "bytes", (json_int_t)scan_get(body, "items").len, "metadata",
                     scan_tree(body, "metadata"));
}

static void take_answer(struct host_survey *survey, const json_t *question,
                        const struct kube_reply *reply)
{
    json_t *answer = kube_ok(reply) ? read_body(question, reply->body) : NULL;

    if (reply->status == STATUS_NOT_FOUND)
        answer = json_object();
    if (!json_is_object(answer))
        answer = json_pack("[io]", reply->status, js_string(text_cut(reply->message, 300)));
    json_object_set(survey->answers, js_str(question, "path"), answer);
}

struct host_survey host_survey_run(struct session *session, host_check_fn *check, const void *arg)
{
    struct host_survey survey = {check, arg};

    for (size_t count; (count = advance(&survey));) {
        struct session_call *calls = scratch_alloc(count * sizeof *calls);

        JS_EACH (question, survey.questions)
            calls[question_index].request =
                (struct kube_request){.path = js_str(question, "path"),
                                      .accept = json_string_value(js_get(question, "accept"))};
        session_send_all(session, calls, count);
        JS_EACH (question, survey.questions)
            take_answer(&survey, question, &calls[question_index].reply);
    }
    return survey;
}

struct round {
    struct host_survey survey;
    struct cluster *host;
    host_survey_fn *then;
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

    take_answer(&asked->round->survey, asked->question, reply);
    if (--asked->round->unanswered == 0)
        ask_round(plan, asked->round);
}

static void ask_round(struct plan *plan, struct round *round)
{
    if (!(round->unanswered = advance(&round->survey)))
        round->then(plan, round->arg, &round->survey);
    JS_EACH (question, round->survey.questions)
        plan_request(plan, round->host, "GET", js_str(question, "path"), NULL,
                     .accept = json_string_value(js_get(question, "accept")), .answered = on_answer,
                     .arg = SCRATCH_NEW(struct asked, round, question),
                     .alongside = question_index > 0);
}

void host_survey_plan(struct plan *plan, struct cluster *host, struct host_survey survey,
                      host_survey_fn *then, void *arg)
{
    ask_round(plan, SCRATCH_NEW(struct round, survey, host, then, arg));
}
