#include "node/run.h"

#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/daemons/network.h"
#include "kube/quantity.h"
#include "net/address.h"
#include "net/url.h"
#include "node/credentials/provider_config.h"
#include "node/resources/threshold.h"
#include "node/shutdown/shutdown.h"

#include <string.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"name", "NAME", "The Node's name (default: the machine's)"},
    {"data-dir", "DIR", "Folder for its state and its pods' volumes", "/var/lib/sublet-node"},
    {"kubelet-dir", "DIR", "Where CSI drivers and device plugins look for the kubelet",
     "/var/lib/kubelet"},
    {"kubeconfig", "FILE", "How to reach the cluster (default: as kubectl does)"},
    {"server", "URL", "The cluster to join, with the next two"},
    {"token", "ID.SECRET", "A bootstrap token"},
    {"ca-hash", "sha256:HEX", "Of the public key of the cluster's CA"},
    {"bootstrap-kubeconfig", "FILE", "Joins with these credentials instead"},
    {"network", NULL,
     "Also do what `sublet network` does: the pod network, Services and NetworkPolicies"},
    NETWORK_FLAGS,
    {"cri", "SOCKET", "The container runtime's socket", "/run/containerd/containerd.sock"},
    {"node-ip", "IP", "The Node's address (default: that of the default route)"},
    {"port", "PORT", "Serves logs, exec and metrics", "10250"},
    {"client-ca", "FILE",
     "Whose client certificates that port accepts (default: the cluster's CA)"},
    {"static-pods", "DIR", "Folder of pod manifests to run"},
    {"cluster-dns", "IPS", "Comma-separated name servers for pods"},
    {"cluster-domain", "DOMAIN", "The cluster's DNS domain", "cluster.local"},
    {"log-dir", "DIR", "Folder for containers' logs", "/var/log/pods"},
    {"log-max-size", "SIZE", "At which a container's log is rotated", "10Mi"},
    {"log-max-files", "COUNT", "Parts of a container's log that are kept", "5"},
    {"resolv-conf", "FILE", "The machine's resolver settings; empty for none", "/etc/resolv.conf",
     .may_be_empty = true},
    {"node-labels", "K=V,...", "Labels of the Node, when it is made"},
    {"register-with-taints", "K=V:EFFECT,...", "Its taints, likewise"},
    {"max-pods", "COUNT", "How many pods it runs", "110"},
    {"eviction-hard", "SIGNAL<LEVEL,...", "When pods are evicted", THRESHOLDS_USUAL,
     .may_be_empty = true},
    {"eviction-linger", "DURATION", "How long a pressure condition outlasts its cause", "5m"},
    {"image-gc-threshold", "PERCENT", "Disk use at which unused images go; 100 is never", "85"},
    {"check-period", "DURATION", "How often memory, disks and logs are checked", "10s"},
    {"image-credential-provider-config", "PATH", "A CredentialProviderConfig, or a folder of them"},
    {"image-credential-provider-bin-dir", "DIR", "Folder of the programs that it names"},
    {"shutdown-grace-period", "DURATION",
     "How long a shutdown of the machine waits for pods to end", "0"},
    {"shutdown-grace-period-critical-pods", "DURATION",
     "The part of that which is kept for critical pods", "0"},
    {"shutdown-grace-period-by-pod-priority", "N=DURATION,...",
     "In place of those two: a period for the pods from each priority up"},
    {"cgroup-root", "PATH", "The cgroup that holds kubepods", "/"},
    {"cgroup-driver", "DRIVER", "cgroupfs or systemd, if the runtime does not tell", "cgroupfs",
     .choices = "cgroupfs systemd"},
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

static bool read_limits(const struct args *args, struct node_options *options, struct err *err)
{
    options->thresholds = thresholds_parse(flags_get(args, "eviction-hard"));
    options->log_max_bytes = quantity_millis(flags_get(args, "log-max-size")) / 1000;
    if (!options->thresholds)
        return flags_reject(args, "eviction-hard",
                            "such as memory.available<100Mi,nodefs.available<10%", err);
    if (options->log_max_bytes < 1)
        return flags_reject(args, "log-max-size", "a size such as 10Mi", err);
    return flags_duration(args, "eviction-linger", 0, INT64_MAX, "a duration such as 5m",
                          &options->pressure_linger, err) &&
           flags_duration(args, "check-period", SECOND / 10, MINUTE, "a duration from 100ms to 1m",
                          &options->check_period, err) &&
           flags_count(args, "max-pods", 1, 10000, &options->max_pods, err) &&
           flags_count(args, "log-max-files", 2, 1000, &options->log_max_files, err) &&
           flags_count(args, "image-gc-threshold", 0, 100, &options->image_threshold, err);
}

static bool read_providers(const struct args *args, struct node_options *options, struct err *err)
{
    const char *config = flags_get(args, "image-credential-provider-config");
    const char *programs = flags_get(args, "image-credential-provider-bin-dir");

    if (!config != !programs)
        return err_set(err, ERR_USAGE,
                       "--image-credential-provider-config and --image-credential-provider-bin-dir "
                       "go together");
    return !config || (options->credential_providers = provider_config_load(config, programs, err));
}

static bool read_shutdown(const struct args *args, struct node_options *options, struct err *err)
{
    const char *by_priority = flags_get(args, "shutdown-grace-period-by-pod-priority");
    int64_t period = 0, critical = 0;

    if (!flags_duration(args, "shutdown-grace-period", 0, INT64_MAX, "a duration such as 30s",
                        &period, err) ||
        !flags_duration(args, "shutdown-grace-period-critical-pods", 0, period,
                        "a duration within --shutdown-grace-period", &critical, err))
        return false;
    if (period && by_priority)
        return err_set(
            err, ERR_USAGE,
            "give only one of --shutdown-grace-period and --shutdown-grace-period-by-pod-priority");
    options->shutdown_stages =
        by_priority ? shutdown_stages_parse(by_priority) : shutdown_stages_of(period, critical);
    return options->shutdown_stages ||
           flags_reject(args, "shutdown-grace-period-by-pod-priority",
                        "such as 0=30s,100000=10s, with each priority once", err);
}

/* KEY or KEY=VALUE. The API server judges their letters. */
static json_t *read_pair(const char *text)
{
    const char *value = strchrnul(text, '=');

    return value == text
               ? NULL
               : json_pack("{so so}", "key", js_string(scratch_strndup(text, value - text)),
                           "value", js_string(value + (*value == '=')));
}

static bool read_marks(const struct args *args, struct node_options *options, struct err *err)
{
    const char *rest = flags_get(args, "node-labels");
    json_t *labels = json_object(), *taints = json_array();

    for (const char *item; (item = text_next(&rest, ','));) {
        const json_t *pair = read_pair(item);

        if (!pair || !strchr(item, '='))
            return flags_reject(args, "node-labels", "such as disk=ssd,zone=a", err);
        json_object_set(labels, js_str(pair, "key"), js_get(pair, "value"));
    }
    rest = flags_get(args, "register-with-taints");
    for (const char *item; (item = text_next(&rest, ','));) {
        const char *effect = strrchr(item, ':');
        json_t *taint = effect ? read_pair(scratch_strndup(item, effect - item)) : NULL;

        if (!taint || !text_among(effect + 1, "NoSchedule PreferNoSchedule NoExecute"))
            return flags_reject(args, "register-with-taints", "such as gpu=true:NoSchedule", err);
        js_set_str(taint, "effect", effect + 1);
        json_array_append(taints, taint);
    }
    options->labels = labels;
    options->taints = taints;
    return true;
}

static bool is_made_of(const char *text, size_t len, const char *letters)
{
    return strlen(text) == len && strspn(text, letters) == len;
}

static bool read_joining(const struct args *args, struct node_options *options, struct err *err)
{
    const char *server = options->server = flags_get(args, "server");
    const char *token = options->token = flags_get(args, "token");
    const char *hash = options->ca_hash = flags_get(args, "ca-hash");
    struct url url;

    options->bootstrap_kubeconfig = flags_get(args, "bootstrap-kubeconfig");
    if (!!options->kubeconfig + !!options->bootstrap_kubeconfig + (server || token || hash) > 1)
        return err_set(err, ERR_USAGE,
                       "give only one of --kubeconfig, --bootstrap-kubeconfig and --server");
    if (!server && !token && !hash)
        return true;
    if (!server || !token || !hash)
        return err_set(
            err, ERR_USAGE,
            "--server, --token and --ca-hash go together; `sublet join-command` prints them");
    if (!url_parse(server, &url) || !text_eq(url.scheme, "https"))
        return flags_reject(args, "server", "such as https://10.0.0.1:6443", err);
    /* It is a secret, so it is not quoted. */
    if (!is_made_of(token, strlen("abcdef.0123456789abcdef"),
                    "abcdefghijklmnopqrstuvwxyz0123456789."))
        return err_set(err, ERR_USAGE, "--token must be 6 letters or digits, a dot and 16 more");
    return (text_starts(hash, "sha256:") &&
            is_made_of(hash + strlen("sha256:"), 64, "0123456789abcdefABCDEF")) ||
           flags_reject(args, "ca-hash", "sha256: and 64 hexadecimal digits", err);
}

static bool read_options(const struct args *args, struct node_options *options, struct err *err)
{
    const char *cri = flags_get(args, "cri");

    *options = (struct node_options){
        .name = check_node_name(args, err),
        .data_dir = absolute(flags_get(args, "data-dir")),
        .kubelet_dir = absolute(flags_get(args, "kubelet-dir")),
        .log_dir = absolute(flags_get(args, "log-dir")),
        .kubeconfig = flags_get(args, "kubeconfig"),
        .cri = text_starts(cri, "unix://") ? cri + strlen("unix://") : cri,
        .node_ip = flags_get(args, "node-ip"),
        .client_ca = flags_get(args, "client-ca"),
        .static_pods = flags_get(args, "static-pods"),
        .cluster_domain = flags_get(args, "cluster-domain"),
        .resolv_conf = flags_get(args, "resolv-conf"),
        .cgroup_mount = "/sys/fs/cgroup",
        .cgroup_root = flags_get(args, "cgroup-root"),
        .cgroup_driver = flags_get(args, "cgroup-driver"),
    };
    if (!options->name)
        return false;
    if (*options->cgroup_root != '/' || strstr(options->cgroup_root, ".."))
        return flags_reject(args, "cgroup-root", "a path such as / or /sublet", err);
    if (*options->resolv_conf && !text_eq(options->resolv_conf, "/etc/resolv.conf") &&
        access(options->resolv_conf, R_OK))
        return flags_reject(args, "resolv-conf", "a file that can be read, or empty", err);
    return read_addresses(args, options, err) && read_limits(args, options, err) &&
           read_marks(args, options, err) && read_joining(args, options, err) &&
           read_providers(args, options, err) && read_shutdown(args, options, err);
}

static bool run(const struct args *args, struct err *err)
{
    struct node_options options;

    if (!read_options(args, &options, err) || !monitoring_apply(args, &options.health_listen, err))
        return false;

    const char *joined = scratch_printf("%s/kubeconfig", options.data_dir);
    struct machine_network *network =
        flags_get(args, "network")
            ? network_start_from(args, options.name,
                                 options.kubeconfig ? options.kubeconfig : joined, options.data_dir,
                                 false)
            : NULL;
    bool ok = node_run(&options, err);

    machine_network_free(network);
    return ok;
}

const struct command node_command = {
    .name = "node",
    .summary = "Run this machine's pods, as a node of a cluster",
    .flags = flags,
    .example = "sublet node --name worker-1 --data-dir /var/lib/sublet-node --kubeconfig node.conf",
    .run = run,
};
