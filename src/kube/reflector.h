/* Keeps a cache current: a paged list, then watches that resume from the last event or bookmark. */
#pragma once

#include "kube/cache.h"

struct reflector *reflector_new(struct cache *cache, struct cache_options options);
void reflector_free(struct reflector *reflector);
bool reflector_keeps_failing(const struct reflector *reflector);
bool reflector_is_watching(const struct reflector *reflector);
/* Cuts a back-off short. */
void reflector_retry(struct reflector *reflector);
