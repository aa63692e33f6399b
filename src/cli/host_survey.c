#include "cli/host_survey.h"

#include "inspect/ask.h"

struct host_survey examine_host(struct session *session, examiner_fn *examine, const void *arg)
{
    struct host_survey host_survey = {examine, arg};

    while (host_survey_advance(&host_survey)) {
        size_t count = json_array_size(host_survey.questions);
        struct question *asked = scratch_alloc(count * sizeof *asked);

        JS_EACH (question, host_survey.questions)
            asked[question_index] = (struct question){
                js_str(question, "path"), json_string_value(js_get(question, "accept"))};
        ask_all(session->client, asked, count);
        JS_EACH (question, host_survey.questions)
            host_survey_answer(&host_survey, question, &asked[question_index].reply);
    }
    return host_survey;
}
