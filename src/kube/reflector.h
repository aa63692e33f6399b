/* Keeps a cache current: a paged list, then watches that resume from the last event or bookmark. */
#pragma once

#include "kube/cache.h"

/* All borrowed. */
struct reflector_server {
    const char *name;
    struct kube_client *client;
    const char *namespace; /* unless the options name one; NULL for all */
    struct discovery *discovery;
};

struct reflector *reflector_new(struct cache *cache, struct cache_options options,
                                struct reflector_server server);
void reflector_free(struct reflector *reflector);
bool reflector_keeps_failing(const struct reflector *reflector);
bool reflector_is_watching(const struct reflector *reflector);
/* Cuts a back-off short. */
void reflector_retry(struct reflector *reflector);
/* Ends the watch, if there is one. The loop's next turn resumes it where it was. */
void reflector_restart_watch(struct reflector *reflector);
