/* The sizes and timeouts that a tenant may ask of the host's ingress-nginx (isolation.ingress). */
#pragma once

#include "base/json.h"

#define NGINX_PREFIX "nginx.ingress.kubernetes.io/"

/* What goes to the host for an annotation: `value` itself, or else the limit, or NULL if `value`
 * should be a number and is none. In the last two cases `*limit` names the limit. */
const char *nginx_limit_value(const json_t *config, const char *key, const char *value,
                              const char **limit);
