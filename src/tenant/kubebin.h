/* Finds the Kubernetes programs of a version: in a given folder, in sublet's cache, on PATH, or by
 * installing them into the cache. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

#define KUBE_SUPPORTED "1.30 to 1.34"

/* 1.MINOR.PATCH. */
struct kube_version {
    int minor;
    int patch; /* -1: any */
};

struct kube_programs {
    struct kube_version version;
    char *apiserver;
    char *controller_manager; /* NULL unless asked for */
};

struct kubebin_request {
    const char *folder;       /* or NULL */
    const char *version;      /* or NULL: `last_version`, else the newest supported */
    const char *last_version; /* what the tenant ran before, or NULL */
    bool with_controller_manager;
    const atomic_bool *cancelled;
};

/* "1.32", "1.32.3" or "v1.32.3". */
bool kubebin_parse_version(const char *text, struct kube_version *version);
bool kubebin_is_supported(struct kube_version version);
/* In scratch memory. */
const char *kubebin_version_text(struct kube_version version);

/* It may take minutes: keep it off the loop. Free `programs` also after a failure. */
bool kubebin_find(const struct kubebin_request *request, struct kube_programs *programs,
                  struct err *err);
void kubebin_free(struct kube_programs *programs);
