/* The versions of Kubernetes that a tenant can run. */
#pragma once

#include <stdbool.h>

#define KUBE_SUPPORTED "1.30 or later"
/* For new tenants: the newest that the tests have run. */
#define KUBE_DEFAULT "1.36"

enum {
    KUBE_OLDEST_MINOR = 30,
    KUBE_DEFAULT_MINOR = 36
};

/* 1.MINOR.PATCH. */
struct kube_version {
    int minor;
    int patch; /* -1: any */
};

/* "1.32", "1.32.3" or "v1.32.3". */
bool kube_version_parse(const char *text, struct kube_version *version);
/* Likewise at the start of `text`. Returns what follows, or NULL. */
const char *kube_version_take(const char *text, struct kube_version *version);
bool kube_version_is_supported(struct kube_version version);
/* What to tell the user of a version that is newer than sublet knows; else NULL. */
const char *kube_version_warning(struct kube_version version);
/* In scratch memory. */
const char *kube_version_text(struct kube_version version);
/* Gives a minor version alone its usual patch, or 0 if sublet does not know it. */
struct kube_version kube_version_exact(struct kube_version version);
