/* The settings that a command line chooses, by flags and by -f. */
#pragma once

#include "cli/flags.h"
#include "model/kube_version.h"
#include "spec/settle.h"

// clang-format off
#define RELEASE_FLAGS                                                                              \
    {"kube-version", "VERSION", "Kubernetes " KUBE_SUPPORTED},                                     \
    {"image", "REF", "The sublet image"},                                                          \
    {"apiserver-image", "REF", "The API server's image, in place of the official one"}
#define HOSTNAMES_FLAG                                                                             \
    {"hostnames", "NAMES", "Those that its Ingresses may have, such as '*.blue.example.com'",      \
     .may_be_empty = true}
#define SETTINGS_FLAGS                                                                             \
    {"file", "FILE", "The tenant's settings, in YAML; flags win over it", .letter = 'f'},          \
    RELEASE_FLAGS,                                                                                 \
    {"owner", "TEXT", "Whom to ask about the tenant", .may_be_empty = true},                       \
    {"labels", "LABELS", "Labels to select it by: KEY=VALUE sets one, and KEY- removes it"},       \
    {"registry", "HOST[/PATH]", "A private registry for every image"},                             \
    {"storage-class", "NAME", "For the tenant's state (default: the host's default)"},             \
    {"storage-size", "SIZE", "Of that volume"},                                                    \
    {"sleep-after", "DURATION", "Idle time before the tenant sleeps; 0 is never"},                 \
    {"ttl", "DURATION", "Age at which a manager deletes the tenant"},                              \
    {"expose", "TYPE", "The Service's type: ClusterIP, NodePort or LoadBalancer"},                 \
    {"router-domain", "DOMAIN", "Serve its API through the router of this domain",                 \
     .may_be_empty = true},                                                                        \
    HOSTNAMES_FLAG,                                                                                \
    {"manifests", "FILES", "Objects to apply in it and keep so; '' removes all manifests",         \
     .may_be_empty = true},                                                                        \
    {"manifests-once", "FILES", "Objects to apply in it once, and then leave alone"},              \
    {"deletion-policy", "POLICY", "Retain keeps state and claims when the tenant is deleted"}
// clang-format on

/* From whichever of the flags above the verb has. */
bool settings_flags_read(const struct args *args, struct settings_choice *choice, struct err *err);
