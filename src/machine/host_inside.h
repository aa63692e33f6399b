/* The process that keeps a host's programs running, inside its namespaces. */
#pragma once

#include "machine/host.h"

/* In the host's folder, written before it starts. */
#define HOST_CONFIG "config.json"
#define HOST_RUNTIME_CONFIG "containerd.toml"
#define HOST_IMAGE_FILE "busybox.tar"

struct host_programs {
    const char *sublet;
    const char *control_plane, *proxy; /* folders */
    const json_t *config;              /* with its defaults */
};

/* `door` listens on the machine's loopback, and is relayed to the API server. Returns only with the
 * reason why the host cannot start. */
void host_inside_run(const struct host *host, const struct host_programs *programs, int door,
                     struct err *err);
