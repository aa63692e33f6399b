/* The tenant's kube-apiserver, on a loopback port that stays the same while sublet runs. */
#pragma once

#include "tenant/tenant.h"

bool apiserver_prepare(struct tenant *tenant, struct err *err);
void apiserver_free(struct tenant *tenant);

/* These two can alternate. While the API server is stopped, the gate holds new connections. */
bool apiserver_start(struct tenant *tenant, struct err *err);
void apiserver_stop(struct tenant *tenant);
/* Waits until the built-in roles and priority classes are there. After sleep they still are. */
bool apiserver_await_defaults(struct tenant *tenant, struct err *err);
/* Waits until the administrator may read the account `default`, so that neither a client's first
 * request nor its first pod is refused. */
bool apiserver_await_default_account(struct tenant *tenant, struct err *err);

/* A client for the API server's private port, as `system:sublet` in `system:masters`. It stays
 * valid when the API server restarts. The caller frees it. */
struct kube_client *apiserver_new_client(struct tenant *tenant, unsigned max_in_flight,
                                         struct err *err);

/* Whether clients are being served. */
bool apiserver_is_serving(const struct tenant *tenant);
/* Opens or holds the gate, after a change to what `apiserver_is_serving` says. */
void apiserver_update_gate(struct tenant *tenant);
