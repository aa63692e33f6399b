/* A node in the simulated world (world.h), on a simulated container runtime. The pods' life is the
 * real one, down to the bytes of each call; volumes, cgroups and the machine are stand-ins.
 *
 * A container's `args` may be [EXIT_CODE, LIFETIME_MS]; without them it runs until it is stopped,
 * which takes a second. An exec passes if its first word is among `sim.passing`. */
#pragma once

#include "node/node.h"
#include "support/world.h"

#define SIM_NODE "n1"

struct sim {
    struct node node;
    json_t *sandboxes, *containers; /* each with its `config` */
    const char *passing;
    const char *failing; /* calls that fail, by name */
    const char *absent_image;
    const char *settings; /* what a verbose status shows, as containerd's does */
    bool is_modern;       /* it answers as containerd 2.2, whose handler `old` has no features */
    enum err_kind cgroup_fault; /* of each change to a pod's cgroup */
    int64_t cgroup_shares;      /* as last asked for */
    bool is_down;
    uint32_t fault_percent; /* of calls that fail, before or after they take effect */
    /* Called as a container starts. */
    void (*on_start)(const json_t *container);
};

extern struct sim sim;

/* With a Node of 4 cores and 8 GiB. Files go in the working directory. */
void sim_begin(uint64_t seed);
/* The calls that changed something since the last time: "run; pull IMAGE; start NAME; ...". */
const char *sim_take_calls(void);
/* Those of the pod's containers that run, and have that name or with NULL any. */
size_t sim_running(const char *uid, const char *name);
/* Ends the process of a container, or of a sandbox. */
void sim_kill(json_t *item);
