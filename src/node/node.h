/* `sublet node`: a kubelet. Its options, and the state that its parts share. */
#pragma once

#include "net/address.h"
#include "reconcile/reconciler.h"

/* The strings last as long as the node. Those that were not given are NULL. */
struct node_options {
    const char *name;
    const char *data_dir; /* absolute, like the next two */
    const char *log_dir, *kubelet_dir;
    const char *kubeconfig;
    const char *server, *token, *ca_hash, *bootstrap_kubeconfig; /* joining.h */
    const char *cri; /* the path of the runtime's socket */
    const char *node_ip;
    uint16_t port;
    struct address health_listen;
    const char *client_ca;
    const char *static_pods;
    const json_t *cluster_dns; /* a list of addresses */
    const char *cluster_domain;
    const char *cgroup_mount, *cgroup_root, *cgroup_driver;
    const char *resolv_conf;            /* "" for none */
    const json_t *labels, *taints;      /* of a Node that is made anew */
    const json_t *thresholds;           /* threshold.h */
    const json_t *credential_providers; /* provider_config.h */
    const json_t *shutdown_stages;      /* shutdown.h */
    int64_t max_pods, check_period;     /* machine.h */
    int64_t pressure_linger, image_threshold, log_max_bytes, log_max_files;
};

struct node {
    struct node_options options;
    bool stopping;         /* a signal has come, and has stopped the loop */
    bool has_joined;       /* its certificates are its own to renew */
    bool is_shutting_down; /* the machine is, so no pod is admitted */
    int64_t started_at;
    int lock;
    struct monitor *monitor;
    struct cri *cri;
    struct kube_client *client;
    struct cluster *cluster;
    struct executor *executor;
    struct cache *pod_cache;  /* the pods that are bound to this node, mirrors included */
    struct cache *node_cache; /* its own Node */

    /* Each belongs to the file of that name. */
    struct runtime *runtime;
    struct pods *pods;
    struct allocations *allocations;
    struct cgroups *cgroups;
    struct csi *csi; /* csi/mounts.c */
    struct csi_report *csi_report;
    struct devices *devices;
    struct plugin_watcher *plugin_watcher;
    struct events *events;
    struct eviction *eviction;
    struct image_gc *image_gc;
    struct background_task *log_gc;
    struct machine *machine;
    struct port *port;
    struct registration *registration;
    struct cert_rotation *cert_rotation;
    struct providers *providers;
    struct shutdown *shutdown;
    struct setups *setups;
    struct sources *sources;
    struct volumes *volumes;
};
