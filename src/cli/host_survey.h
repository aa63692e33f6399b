/* Surveys the host (admin/host_survey.h), and waits for it. */
#pragma once

#include "admin/host_survey.h"
#include "cli/session.h"

struct host_survey examine_host(struct session *session, examiner_fn *examine, const void *arg);
