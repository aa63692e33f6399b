/* What --config asks of the API server: encrypted Secrets, an audit log, OIDC, and what extraArgs
 * mean for the gate. */
#pragma once

#include "tenant/tenant.h"

/* A step, off the loop and after the keys are made: writes the files that the flags name. */
bool api_options_prepare(struct tenant *tenant, struct err *err);
void api_options_add_args(const struct tenant *tenant, json_t *command);

/* Of the tenant's tokens, in scratch memory. */
const char *api_options_issuer(const struct tenant *tenant);
/* The file of the audit policy that is in effect, or NULL. */
const char *api_options_audit_policy(const struct tenant *tenant);
/* NULL if it can sleep. */
const char *api_options_never_sleeps_because(const struct tenant *tenant);
/* Whether the gate ends TLS: the tenant can sleep, and its flags leave TLS and certificates to
 * sublet. */
bool api_options_has_proxy(const struct tenant *tenant);
/* Whether its flags leave each decision to what is in the store. */
bool api_options_allow_precedents(const struct tenant *tenant);
