/* The objects that private nodes need in order to join (docs/reference/private-nodes.md). */
#pragma once

#include "controllers/controllers.h"

/* How nodes and pods reach the control plane. */
struct front {
    const char *address; /* NULL if they cannot */
    uint16_t api_port, dns_port;
    const char *dns_ip; /* of the Service kube-dns */
    /* Once, when nodes can join, or when waiting for that is given up. */
    void (*on_kept)(void *arg);
    void *arg;
};

/* Keeps the rights, Services and ConfigMaps that nodes need. Copies what it needs of `front`. */
void bootstrap_objects_start(const struct controllers *controllers, const struct front *front);
