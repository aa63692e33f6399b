/* Finds the Kubernetes programs of a version: in a given folder, in sublet's cache, on PATH, or by
 * installing them into the cache. */
#pragma once

#include "base/err.h"
#include "model/kube_version.h"

#include <stdatomic.h>

struct kube_programs {
    struct kube_version version;
    char *apiserver;
    char *controller_manager, *scheduler, *proxy; /* NULL unless asked for */
};

struct kubebin_request {
    const char *folder;       /* or NULL */
    const char *version;      /* or NULL: `last_version`, else the default that can be had */
    const char *last_version; /* what the tenant ran before, or NULL */
    bool with_controller_manager, with_scheduler;
    const char *scheduler_folder;       /* if it is not with the others */
    bool with_proxy, without_apiserver; /* for a node */
    const atomic_bool *cancelled;
};

/* It may take minutes: keep it off the loop. Free `programs` also after a failure. */
bool kubebin_find(const struct kubebin_request *request, struct kube_programs *programs,
                  struct err *err);
void kubebin_free(struct kube_programs *programs);
