#include "node/node.h"

#include "cli/command.h"
#include "cli/monitoring.h"
#include "net/address.h"

#include <string.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"name", "NAME", "The Node's name", .required = true},
    {"data-dir", "DIR", "Folder for its state and its pods' volumes", .required = true},
    {"kubeconfig", "FILE", "How to reach the cluster (default: as kubectl does)"},
    {"cri", "SOCKET", "The container runtime's socket", "/run/containerd/containerd.sock"},
    {"node-ip", "IP", "The Node's address (default: that of the default route)"},
    {"port", "PORT", "Serves logs, exec and metrics", "10250"},
    {"client-ca", "FILE", "Whose client certificates that port accepts"},
    {"static-pods", "DIR", "Folder of pod manifests to run"},
    {"cluster-dns", "IPS", "Comma-separated name servers for pods"},
    {"cluster-domain", "DOMAIN", "The cluster's DNS domain", "cluster.local"},
    {"log-dir", "DIR", "Folder for containers' logs", "/var/log/pods"},
    {"cgroup-root", "PATH", "The cgroup that holds kubepods", "/"},
    {"cgroup-driver", "DRIVER", "cgroupfs or systemd, if the runtime does not tell", "cgroupfs"},
    MONITORING_FLAGS,
    {0},
};

/* The runtime resolves paths from another folder. */
static const char *absolute(const char *path)
{
    char *here = getcwd(NULL, 0);
    const char *whole = *path == '/' || !here ? path : scratch_printf("%s/%s", here, path);

    free(here);
    return whole;
}

static bool is_name(const char *text)
{
    size_t len = strlen(text);

    return len && len <= 253 && strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-") == len &&
           !strchr(".-", text[0]) && !strchr(".-", text[len - 1]);
}

static bool read_addresses(const struct args *args, struct node_options *options, struct err *err)
{
    const char *servers = flags_get(args, "cluster-dns");
    json_t *list = json_array();
    struct address address;
    int64_t port;

    if (options->node_ip &&
        (!address_from_ip(&address, options->node_ip, 0) || address_is_wildcard(&address)))
        return flags_reject(args, "node-ip", "one IP address", err);
    if (!text_to_int(flags_get(args, "port"), &port) || port < 1 || port > UINT16_MAX)
        return flags_reject(args, "port", "a port number", err);
    for (const char *ip; servers && (ip = text_next(&servers, ','));) {
        if (!address_from_ip(&address, ip, 0))
            return flags_reject(args, "cluster-dns", "IP addresses, separated by commas", err);
        json_array_append(list, js_string(ip));
    }
    options->port = (uint16_t)port;
    options->cluster_dns = list;
    return true;
}

static bool read_options(const struct args *args, struct node_options *options, struct err *err)
{
    const char *cri = flags_get(args, "cri");

    *options = (struct node_options){
        .name = flags_get(args, "name"),
        .data_dir = absolute(flags_get(args, "data-dir")),
        .log_dir = absolute(flags_get(args, "log-dir")),
        .kubeconfig = flags_get(args, "kubeconfig"),
        .cri = text_starts(cri, "unix://") ? cri + strlen("unix://") : cri,
        .node_ip = flags_get(args, "node-ip"),
        .client_ca = flags_get(args, "client-ca"),
        .static_pods = flags_get(args, "static-pods"),
        .cluster_domain = flags_get(args, "cluster-domain"),
        .cgroup_root = flags_get(args, "cgroup-root"),
        .cgroup_driver = flags_get(args, "cgroup-driver"),
    };
    if (!is_name(options->name))
        return flags_reject(args, "name", "lower-case letters, digits, dots and dashes", err);
    if (*options->cgroup_root != '/' || strstr(options->cgroup_root, ".."))
        return flags_reject(args, "cgroup-root", "a path such as / or /sublet", err);
    if (!text_among(options->cgroup_driver, "cgroupfs systemd"))
        return flags_reject(args, "cgroup-driver", "cgroupfs or systemd", err);
    return read_addresses(args, options, err);
}

static bool run(const struct args *args, struct err *err)
{
    struct node_options options;

    return read_options(args, &options, err) &&
           monitoring_apply(args, &options.health_listen, err) && node_run(&options, err);
}

const struct command node_command = {
    .name = "node",
    .summary = "Run this machine's pods, as a node of a cluster",
    .flags = flags,
    .example = "sublet node --name worker-1 --data-dir /var/lib/sublet-node --kubeconfig node.conf",
    .run = run,
};
