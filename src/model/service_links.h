/* The variables that tell a container where a Service is, such as WEB_SERVICE_HOST. */
#pragma once

#include "base/json.h"

/* Adds them to a map of names to values. A Service without an address has none. */
void service_links_add(json_t *variables, const json_t *service);
