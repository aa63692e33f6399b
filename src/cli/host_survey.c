#include "cli/host_survey.h"

#include "inspect/ask.h"

struct host_survey host_survey_run(struct session *session, host_check_fn *check, const void *arg)
{
    struct host_survey survey = {check, arg};

    while (host_survey_advance(&survey)) {
        size_t count = json_array_size(survey.questions);
        struct question *asked = scratch_alloc(count * sizeof *asked);

        JS_EACH (question, survey.questions)
            asked[question_index] = (struct question){
                js_str(question, "path"), json_string_value(js_get(question, "accept"))};
        ask_all(session->client, asked, count);
        JS_EACH (question, survey.questions)
            host_survey_answer(&survey, question, &asked[question_index].reply);
    }
    return survey;
}
