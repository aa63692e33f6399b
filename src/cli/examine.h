/* Takes a census of the host (manager/census.h), and waits for it. */
#pragma once

#include "cli/session.h"
#include "manager/census.h"

struct census examine_host(struct session *session, examiner_fn *examine, const void *arg);
