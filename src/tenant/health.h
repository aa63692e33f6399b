/* sublet's own plain HTTP port: /healthz, /readyz and /metrics. */
#pragma once

#include "tenant/tenant.h"

bool health_start(struct tenant *tenant, struct err *err);
void health_stop(struct tenant *tenant);

/* DIR/serve.json tells scripts which addresses were chosen. */
bool health_publish(struct tenant *tenant, struct err *err);
void health_withdraw(struct tenant *tenant);

/* From another process: what the `serve` of that data folder says at /status. It waits. */
json_t *health_ask_status(const char *data_dir, struct err *err);
