/* Surveys the host (admin/host_survey.h), and waits for it. */
#pragma once

#include "admin/host_survey.h"
#include "cli/session.h"

struct host_survey host_survey_run(struct session *session, host_check_fn *check, const void *arg);
