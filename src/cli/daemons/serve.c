#include "base/text.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "contract/pod_contract.h"
#include "proc/tunables.h"
#include "tenant/run.h"
#include "tenant/tenant.h"

#include <string.h>

#define DEFAULT_PORT "8443"

static const struct flag flags[] = {
    {"name", "NAME", "The tenant's name", .required = true},
    {"data-dir", "DIR", "Folder for its state, keys, logs and kubeconfig", .required = true},
    {"host-kubeconfig", "FILE", "How to reach the host (default: as kubectl does)"},
    {"host-context", "NAME", "Context in that kubeconfig (default: its current one)"},
    {"host-namespace", "NS", "Host namespace for its pods (default: sublet-NAME)"},
    {"private-nodes", NULL, "Run pods on nodes that join this tenant, and use no host"},
    {"kube-version", "VERSION",
     "Kubernetes " KUBE_SUPPORTED " (default: as before, or up to " KUBE_DEFAULT ")"},
    {"kube-bin", "DIR", "Folder with the Kubernetes programs, in place of --kube-version"},
    {"listen", "ADDR:PORT", "Where clients connect (default: port " DEFAULT_PORT ")"},
    {"advertise-address", "IP", "Address at which pods and private nodes reach this process"},
    {"controllers", "KIND", "Whose controllers run: builtin or upstream", "builtin",
     .choices = "builtin upstream"},
    {"etcd-servers", "URLS", "Comma-separated etcd endpoints (default: the built-in store)"},
    ETCD_FLAGS,
    {"replicated", NULL, "Be one of several replicas of the tenant, on the same etcd"},
    {"sleep-after", "DURATION", "Idle time before the tenant sleeps; 0 is never", "10m"},
    {"helper-image", "REF", "Image for containers that sublet adds to pods"},
    {"config", "FILE", "Further settings, in YAML"},
    {"pod-name", "NAME", "The pod that this process runs in, if it is in the host namespace"},
    {"pod-uid", "UID", "That pod's UID"},
    {"settings", "FILE", "That pod's settings, as create, the chart and the manager store them"},
    MONITORING_FLAGS,
    {0},
};

static bool read_addresses(const struct args *args, struct tenant_options *options, struct err *err)
{
    const char *advertised = flags_get(args, "advertise-address"),
               *listen = flags_get(args, "listen");
    const char *preset = "127.0.0.1:" DEFAULT_PORT;
    struct address address;

    if (advertised) {
        if (!address_from_ip(&address, advertised, 0) || address_is_wildcard(&address))
            return flags_reject(args, "advertise-address", "one IP address", err);
        options->advertise_address = address_ip(&address);
        preset = address.any.sa_family == AF_INET6 ? "[::]:" DEFAULT_PORT : ":" DEFAULT_PORT;
    }
    return address_parse(&options->listen, listen ? listen : preset) ||
           flags_reject(args, "listen", "an IP address and a port, such as 127.0.0.1:8443", err);
}

static bool read_mode(const struct args *args, struct tenant_options *options, struct err *err)
{
    const char *needs_host = "host-kubeconfig host-context host-namespace helper-image";

    options->mode = flags_get(args, "private-nodes") ? MODE_PRIVATE : MODE_HOSTED;
    if (options->mode == MODE_HOSTED)
        return true;
    for (const char *flag; (flag = text_next(&needs_host, ' '));)
        if (flags_get(args, flag))
            return err_set(err, ERR_USAGE, "--private-nodes uses no host; leave out --%s", flag);
    options->host_namespace = DATADIR_NO_HOST;
    return true;
}

static bool read_etcd(const struct args *args, struct tenant_options *options, struct err *err)
{
    options->replicated = flags_get(args, "replicated");
    if (options->replicated && !options->etcd_servers)
        return err_set(err, ERR_USAGE, "replicas share their state in etcd; give --etcd-servers");
    if (options->replicated && flags_get(args, "private-nodes"))
        return err_set(err, ERR_USAGE,
                       "replicas choose their leader on a host; leave out --replicated or "
                       "--private-nodes");
    return etcd_flags_read(args, &options->etcd, err);
}

static bool read_options(const struct args *args, struct tenant_options *options, struct err *err)
{
    *options = (struct tenant_options){
        .name = flags_get(args, "name"),
        .data_dir = flags_get(args, "data-dir"),
        .config_path = flags_get(args, "config"),
        .host_kubeconfig = flags_get(args, "host-kubeconfig"),
        .host_context = flags_get(args, "host-context"),
        .host_namespace = flags_get(args, "host-namespace"),
        .kube_bin = flags_get(args, "kube-bin"),
        .kube_version = flags_get(args, "kube-version"),
        .etcd_servers = flags_get(args, "etcd-servers"),
        .helper_image = flags_get(args, "helper-image"),
        .settings_path = flags_get(args, "settings"),
        .pod_name = flags_get(args, "pod-name"),
        .pod_uid = flags_get(args, "pod-uid"),
        .controllers = text_eq(flags_get(args, "controllers"), "builtin") ? CONTROLLERS_BUILTIN
                                                                          : CONTROLLERS_UPSTREAM,
    };
    return check_tenant_names(args, err) && check_kube_version(args, err) &&
           read_etcd(args, options, err) && read_addresses(args, options, err) &&
           read_mode(args, options, err) &&
           flags_duration(args, "sleep-after", 0, INT64_MAX, "a duration such as 10m, or 0",
                          &options->sleep_after, err);
}

/* The kubelet probes a pod at its own address, and on a port that it knows. */
static bool adapt_to_pod(struct tenant_options *options, struct err *err)
{
    if (!options->pod_name && !options->pod_uid)
        return !options->settings_path || err_set(err, ERR_USAGE, "--settings needs --pod-name");
    if (!options->pod_name || !options->pod_uid || !options->advertise_address)
        return err_set(err, ERR_USAGE,
                       "give --pod-name, --pod-uid and --advertise-address together");
    if (!address_port(&options->health_listen))
        address_from_ip(&options->health_listen, address_ip(&options->listen), POD_HEALTH_PORT);
    return true;
}

static bool run(const struct args *args, struct err *err)
{
    struct tenant_options options;

    if (!read_options(args, &options, err) ||
        !monitoring_apply(args, &options.health_listen, err) || !adapt_to_pod(&options, err))
        return false;
    tunables_raise_file_limit();
    return tenant_run(&options, err);
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run one tenant until it is told to stop",
    .flags = flags,
    .example = "sublet serve --name blue --data-dir blue &\n"
               "  kubectl --kubeconfig blue/kubeconfig get namespaces   # once it is ready",
    .run = run,
};
