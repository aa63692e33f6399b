/* The host names that a tenant is granted. In the manager's defaults a pattern may hold {name} and
 * {namespace}, which stand for those of a VirtualCluster. */
#pragma once

#include "kube/cache.h"

#define HOSTNAMES_KEY "config.isolation.hostnames"

/* Whether each pattern of these settings could match a name, and has no placeholder left. */
bool hostname_patterns_check(const json_t *settings, struct err *err);
bool hostname_patterns_cover(const json_t *patterns, const char *hostname);

/* For the VirtualCluster at `key`. NULL gives NULL. */
json_t *hostname_patterns_expand(const json_t *patterns, const char *key);
/* The keys of the other VirtualClusters to which `pattern` would give some of the same names. None
 * for a pattern without placeholders, which is meant to be shared. */
json_t *hostname_patterns_rivals(struct cache *clusters, const char *pattern, const char *key);
/* Expands them, but the oldest of rivals alone gets a pattern. `withheld` gains the others, each
 * with the key of an older rival. */
json_t *hostname_patterns_grant(struct cache *clusters, const json_t *cluster,
                                const json_t *patterns, json_t *withheld);
