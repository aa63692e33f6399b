/* Watches every kind of a cluster, and feeds a history. It lists nothing, so its cost follows the
 * number of writes and not that of objects. */
#pragma once

#include "kube/session.h"

struct churn;

/* Returns once each kind is watched or has been refused, and fails if none is watched.
 * `namespace` may be NULL. So may `ignored`: KIND or KIND/NAME, separated by commas. */
struct churn *churn_start(struct session *session, const char *namespace, const char *ignored,
                          struct err *err);
void churn_free(struct churn *churn);

/* Runs the loop for that long, or until `loop_stop`. */
void churn_run(struct churn *churn, int64_t duration);

/* The history's report, with `seconds`, the number of `kinds` watched, and `skipped`: a {kind,
 * reason} for each that is not. */
json_t *churn_report(const struct churn *churn, size_t limit);

/* The report for people. With a `width`, each finding takes one line of at most that. */
const char *churn_table(const json_t *report, size_t width);
