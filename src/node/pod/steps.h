/* What to do next about a pod. Each step is {"do": NAME, ...}, with the name of an operation
 * (operations.c) and its details. */
#pragma once

#include "node/pod/view.h"

struct next_steps {
    json_t *list;
    int64_t again_at; /* INT64_MAX if no time matters */
};

/* `may_start`: its volumes are in place. */
struct next_steps steps_for(const struct pod_view *view, bool may_start);
/* The probes that are to run, as probes.h takes them. */
json_t *steps_probes(const struct pod_view *view);
/* A probe or a hook with its host and port filled in, as handler.h takes it. */
json_t *steps_handler(const struct pod_view *view, const json_t *container, const json_t *handler);
