/* A private node's pod network (routes.h), its Services (upstream's kube-proxy) and its
 * NetworkPolicies (policy/enforcer.h). It works beside
 * either kubelet, with that one's kubeconfig, and waits for that file. What it has set up stays
 * when it stops, so that pods stay connected. */
#pragma once

#include <stdbool.h>

/* The strings last as long as it does. */
struct machine_network_options {
    const char *name;
    const char *kubeconfig;
    const char *cni_dir;
    const char *kube_bin; /* or NULL */
    const char *log_path; /* kube-proxy's */
    bool policies_only;   /* other programs provide the pod network and Services */
};

struct machine_network;

/* It runs with the loop. What fails is logged once and tried again. */
struct machine_network *machine_network_start(const struct machine_network_options *options);
/* NULL is fine. */
void machine_network_free(struct machine_network *network);
