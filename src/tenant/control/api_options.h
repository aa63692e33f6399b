/* What --config asks of the API server besides extraArgs: encrypted Secrets, an audit log, OIDC. */
#pragma once

#include "tenant/tenant.h"

/* A step, off the loop and after the keys are made: writes the files that the flags name. */
bool api_options_prepare(struct tenant *tenant, struct err *err);
void api_options_add_args(const struct tenant *tenant, json_t *command);
