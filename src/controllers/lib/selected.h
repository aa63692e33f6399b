/* Finds objects by label without looking through their namespace. */
#pragma once

#include "kube/cache.h"

/* The sorted keys of the objects that a LabelSelector matches. The first call builds an index. */
json_t *selected_keys(struct cache *cache, const char *namespace, const json_t *selector);
/* The value under which an index files one label. */
const char *selected_place(const char *namespace, const char *key, const json_t *value);
