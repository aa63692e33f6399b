/* The versions of Kubernetes that a tenant can run. */
#pragma once

#include <stdbool.h>

#define KUBE_SUPPORTED "1.30 to 1.34"
#define KUBE_NEWEST "1.34"

enum {
    KUBE_NEWEST_MINOR = 34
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
/* In scratch memory. */
const char *kube_version_text(struct kube_version version);
/* Gives a minor version alone the patch that sublet is tested with. */
struct kube_version kube_version_exact(struct kube_version version);
