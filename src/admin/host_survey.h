/* How pure functions read the host, for the verbs and the manager alike.
 *
 * A *check* is a plain function that asks for what it needs. What has not been read yet comes
 * back as NULL and is noted, and the check runs again once that is there. */
#pragma once

#include "kube/session.h"
#include "reconcile/plan.h"

struct host_query {
    const struct resource *resource;
    const char *namespace, *name; /* without a name: a list of the items of every page */
    struct session_query list;
    /* Which reads may fail without failing the survey. */
    enum {
        READ_NEEDED,
        READ_IF_ALLOWED,
        READ_IF_POSSIBLE
    } need;
};

struct host_survey;
typedef void *host_check_fn(struct host_survey *survey, const void *arg);

/* In scratch memory. */
struct host_survey {
    host_check_fn *check;
    const void *arg;
    /* Optional. True if the caller's caches settle the query. */
    bool (*cached)(const void *caches, const struct host_query *query, json_t **answer);
    const void *caches;

    json_t *questions, *answers;
    /* Once no question is left: */
    void *findings;      /* what the check returned */
    const char *failure; /* why the findings may lack something, or NULL */
    int failure_status;  /* 0 if no answer came */
};

/* For checks. NULL if there is no such object. An object that cannot be read is `json_null()`,
 * and such a list is NULL. What the host does not serve is empty. */
#define host_survey_read(survey, ...) host_survey_query(survey, &(struct host_query){__VA_ARGS__})
json_t *host_survey_query(struct host_survey *survey, const struct host_query *query);
json_t *host_survey_get(struct host_survey *survey, const char *path);
/* How many bytes the objects with these labels take. They are not kept. */
int64_t host_survey_weigh(struct host_survey *survey, const struct resource *resource,
                          const char *namespace, const char *labels);
/* Whether all that the check has asked for so far is known. */
bool host_survey_is_complete(const struct host_survey *survey);
/* Whether its failure may pass by itself. */
bool host_survey_may_pass(const struct host_survey *survey);

/* Runs a check to its end, and waits. */
struct host_survey host_survey_run(struct session *session, host_check_fn *check, const void *arg);
/* Likewise in a plan, which then plans on. */
typedef void host_survey_fn(struct plan *plan, void *arg, const struct host_survey *survey);
void host_survey_plan(struct plan *plan, struct cluster *host, struct host_survey survey,
                      host_survey_fn *then, void *arg);
