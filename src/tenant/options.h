/* What `sublet serve` was asked for, checked already. Strings that were not given are NULL. */
#pragma once

#include "net/address.h"

enum controllers_kind {
    CONTROLLERS_UPSTREAM,
    CONTROLLERS_BUILTIN,
};

enum tenant_mode {
    MODE_HOSTED,  /* its pods run on a host */
    MODE_PRIVATE, /* it has nodes of its own, and no host */
};

struct etcd_options {
    const char *ca_file, *cert_file, *key_file, *prefix;
};

struct tenant_options {
    enum tenant_mode mode;
    const char *name;
    const char *data_dir;
    const char *config_path;
    const char *host_kubeconfig, *host_context, *host_namespace;
    const char *kube_bin, *kube_version;
    const char *advertise_address;
    const char *etcd_servers;
    struct etcd_options etcd;
    bool replicated;
    const char *helper_image;
    const char *pod_name, *pod_uid; /* both or neither */
    const char *settings_path;      /* the pod is one of spec/objects.h */
    struct address listen, health_listen;
    enum controllers_kind controllers;
    int64_t sleep_after; /* 0: never */
};
