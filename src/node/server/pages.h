/* The pages that monitoring reads: /stats/summary, /metrics, /metrics/cadvisor, /metrics/probes and
 * /pods. Nothing is measured until one is asked for, and requests for one page share the work. */
#pragma once

#include "net/http_server.h"
#include "node/node.h"

struct pages *pages_new(struct node *node);
void pages_free(struct pages *pages);

bool pages_include(const char *path);
/* Takes over `call`. The target's path must be one of them. */
void pages_serve(struct pages *pages, struct http_call *call, const char *target);
