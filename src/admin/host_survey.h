/* Reads from the host what no cache holds, for the verbs and the manager alike.
 *
 * A *check* is a plain function that asks for what it needs. What has not been read yet comes
 * back as NULL and is noted, and the check runs again once that is there. */
#pragma once

#include "kube/client.h"
#include "reconcile/plan.h"

struct host_survey;
typedef json_t *host_check_fn(struct host_survey *survey, const void *arg);

/* In scratch memory. */
struct host_survey {
    host_check_fn *check;
    const void *arg;
    json_t *questions; /* each with `path`, and maybe `accept` or `weighs` */
    json_t *answers;
    /* Once no question is left: */
    json_t *findings;
    const char *failure; /* why the findings may lack something, or NULL */
    bool may_pass;       /* that failure, by itself */
};

/* For checks. What the host does not serve is empty. */
json_t *host_survey_get(struct host_survey *survey, const char *path);
/* The items of every page, each with its kind. */
json_t *host_survey_list(struct host_survey *survey, const struct resource *resource,
                         const char *namespace, bool metadata_only);
/* How many bytes the objects with these labels take. They are not kept. */
int64_t host_survey_weigh(struct host_survey *survey, const struct resource *resource,
                          const char *namespace, const char *labels);

/* For those who ask the host. False once the findings are final. */
bool host_survey_advance(struct host_survey *survey);
void host_survey_answer(struct host_survey *survey, const json_t *question,
                        const struct kube_reply *reply);
/* Does all of that in a plan, and then plans on. */
void host_survey_plan(struct plan *plan, struct cluster *host, host_check_fn *check, void *arg,
                      void (*then)(struct plan *plan, void *arg, const struct host_survey *survey));
