/* The DNS names that an object claims on the host, and whether isolation.hostnames grants them. */
#pragma once

#include "base/json.h"

/* `hostname` may be a wildcard. "" stands for every name, and only "*" grants that. */
bool hostnames_grants(const json_t *config, const char *hostname);

/* Both return {field, hostname} for each claim, and take an original or its copy. */
json_t *hostnames_of_ingress(const json_t *ingress);
/* `rules` is an item of toHost.customResources. */
json_t *hostnames_of_custom(const json_t *rules, const json_t *object);
/* Whether that kind is known to only route traffic, so that removing a copy loses no data. */
bool hostnames_is_route(const json_t *rules);
