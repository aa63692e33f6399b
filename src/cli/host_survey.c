#include "cli/host_survey.h"

#include "inspect/ask.h"

struct census examine_host(struct session *session, examiner_fn *examine, const void *arg)
{
    struct census census = {examine, arg};

    while (census_advance(&census)) {
        size_t count = json_array_size(census.questions);
        struct question *asked = scratch_alloc(count * sizeof *asked);

        JS_EACH (question, census.questions)
            asked[question_index] = (struct question){
                js_str(question, "path"), json_string_value(js_get(question, "accept"))};
        ask_all(session->client, asked, count);
        JS_EACH (question, census.questions)
            census_answer(&census, question, &asked[question_index].reply);
    }
    return census;
}
