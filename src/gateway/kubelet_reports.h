/* What monitoring reads from a kubelet through nodes/proxy: metrics, statistics and the list of
 * pods, cut to the tenant's (docs/internals/streams.md). */
#pragma once

#include "net/http_server.h"
#include "sync/syncer.h"

struct kubelet_reports;

struct kubelet_reports *kubelet_reports_new(const struct syncer *syncer);
/* Cuts off those under way. NULL is fine. */
void kubelet_reports_free(struct kubelet_reports *reports);
/* `dialled` is the node's name or address. False, with `call` untouched, for any other path. */
bool kubelet_reports_serve(struct kubelet_reports *reports, struct http_call *call,
                           const struct http_head *head, const char *dialled);
/* The name of the node that the API server reaches at `dialled`, if the tenant is shown it. */
const char *kubelet_reports_node(const struct syncer *syncer, const char *dialled);
