/* For the autoscalers' tests: a Deployment ns/web whose pods run at once, and what they use. */
#pragma once

#include "controllers/registry.h"
#include "support/world.h"

enum load_source {
    LOAD_TENANT_API = 1,
    LOAD_HOST_API = 2,
    LOAD_KUBELET = 4
};

extern struct load {
    unsigned sources;          /* those that answer */
    int64_t millicores, bytes; /* of each pod */
    bool is_shared;            /* or else of all together */
    unsigned noise;            /* the most by which a reading is off, in percent */
    int unmeasured;            /* this many pods have no figures */
    const char *resources;     /* of new pods, as for J */
    /* These may be NULL. */
    json_t *(*admit)(json_t *pod);
    void (*hook)(struct world_request *request);
} load;

/* Like `world_begin`. It resets `load`. */
void load_begin(uint64_t seed, void (*start)(void), int replicas, const char *resources);
struct controllers load_controllers(void);
/* Like `world_run_for`, while pods come and go to match the Deployment. */
void load_run_for(int64_t duration);
int load_replicas(void);
