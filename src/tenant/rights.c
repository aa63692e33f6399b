#include "tenant/rights.h"

#include "base/alloc.h"

#define READ "get list watch"
#define OWN READ " create patch delete"

const struct right host_rights[] = {
    {"", "v1", "configmaps", OWN},
    {"", "v1", "events", READ},
    {"", "v1", "pods", OWN},
    {"", "v1", "pods/status", "patch"},
    {"", "v1", "pods/ephemeralcontainers", "patch"},
    {"", "v1", "secrets", OWN},
    {"", "v1", "services", OWN},
    {"discovery.k8s.io", "v1", "endpointslices", OWN},
};

const size_t host_rights_count = COUNT(host_rights);
