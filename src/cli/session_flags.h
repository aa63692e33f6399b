/* The flags that say how a verb reaches the host. */
#pragma once

#include "cli/flags.h"
#include "kube/session.h"

// clang-format off
#define SESSION_FLAGS                                                                              \
    {"kubeconfig", "FILE", "How to reach the host (default: as kubectl does)"},                    \
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},                  \
    {"namespace", "NS", "The tenant's namespace on the host", .letter = 'n'}
#define TIMEOUT_FLAG {"timeout", "DURATION", "How long to wait for the host", "5m"}
// clang-format on

/* `namespace_flag` names the flag with the tenant's namespace. It sends nothing. */
bool session_open(struct session *session, const struct args *args, const char *namespace_flag,
                  struct err *err);
/* From SESSION_FLAGS and TIMEOUT_FLAG. */
bool session_open_timed(struct session *session, const struct args *args, struct err *err);
