/* PodMetrics and NodeMetrics as the Table that `kubectl get` asks for. */
#pragma once

#include "base/json.h"

/* `accept` is the request's header, or NULL. */
bool metrics_table_is_wanted(const char *accept);
/* `include` is the request's `includeObject`, or NULL. */
json_t *metrics_table_row(const json_t *metrics, const char *include);
/* `rows` is their JSON, separated by commas. */
const char *metrics_table_text(const char *rows);
