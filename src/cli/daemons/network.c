#include "cli/daemons/network.h"

#include "base/file.h"
#include "base/metrics.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "net/loop.h"

#include <signal.h>

static const struct flag flags[] = {
    {"kubeconfig", "FILE", "The kubelet's own; it need not exist yet", .required = true},
    {"name", "NAME", "The Node's name (default: the machine's)"},
    {"log-dir", "DIR", "Folder for kube-proxy.log", "/var/log"},
    {"policies-only", NULL, "Only enforce NetworkPolicies, on a pod network that others set up"},
    NETWORK_FLAGS,
    {0},
};

struct machine_network *network_start_from(const struct args *args, const char *name,
                                           const char *kubeconfig, const char *log_dir,
                                           bool policies_only)
{
    return machine_network_start(&(struct machine_network_options){
        name, kubeconfig, flags_get(args, "cni-dir"), flags_get(args, "kube-bin"),
        scratch_printf("%s/kube-proxy.log", log_dir), policies_only});
}

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *arg UNUSED)
{
    loop_stop();
}

static bool run(const struct args *args, struct err *err)
{
    const char *log_dir = flags_get(args, "log-dir"), *name = check_node_name(args, err);
    bool policies_only = text_eq(flags_get(args, "policies-only"), "true");

    if (!name || (!policies_only && !file_make_dirs(log_dir, 0755, err)))
        return false;

    struct machine_network *network =
        network_start_from(args, name, flags_get(args, "kubeconfig"), log_dir, policies_only);
    struct event *terminate = evsignal_new(loop_base(), SIGTERM, on_signal, NULL);
    struct event *interrupt = evsignal_new(loop_base(), SIGINT, on_signal, NULL);

    evsignal_add(terminate, NULL);
    evsignal_add(interrupt, NULL);
    loop_run();
    machine_network_free(network);
    event_free(terminate);
    event_free(interrupt);
    metrics_reset();
    return true;
}

const struct command network_command = {
    .name = "network",
    .summary =
        "Give a node's pods their network, Services and NetworkPolicies, beside upstream's kubelet",
    .flags = flags,
    .example = "sublet network --kubeconfig /etc/kubernetes/kubeconfig",
    .run = run,
};
