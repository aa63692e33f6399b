/* What is left in one namespace, kept current by events, so that no plan need read all of it. */
#pragma once

#include "controllers/lib/all_caches.h"

struct remainder {
    struct map undeleted;  /* the keys of objects without a deletion time */
    struct map finalizers; /* name -> size_t, how many objects have it */
};

struct namespace_content {
    struct map kinds; /* id -> struct remainder */
};

struct namespace_content *namespace_content_new(const struct all_caches *caches,
                                                const char *namespace);
/* Takes NULL. */
void namespace_content_free(void *content);
/* For each later change of an object in the namespace. */
void namespace_content_update(struct namespace_content *content,
                              const struct kind_cache *kind_cache, const struct cache_event *event);
