#include "machine/host.h"

#include "cli/command.h"
#include "cli/common_flags.h"
#include "machine/host_image.h"
#include "machine/host_needs.h"
#include "model/kube_version.h"

#include <stdio.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"data-dir", "DIR", "The host's folder, which `down` removes", "/var/lib/sublet-host"},
    {"port", "PORT", "For up: the API's port on 127.0.0.1 (default: a free one)"},
    {"kube-version", "VERSION", "For up: Kubernetes " KUBE_SUPPORTED " (default: as for serve)"},
    {"kube-bin", "DIR", "For up: folder with the Kubernetes programs"},
    {"config", "FILE", "For up: further settings, as for serve"},
    {0},
};

static bool up(struct host *host, const struct args *args, struct err *err)
{
    const char *port_text = flags_get(args, "port");
    int64_t port = 0;

    if (port_text && (!text_to_int(port_text, &port) || port < 1024 || port > UINT16_MAX))
        return flags_reject(args, "port", "a port from 1024 up", err);

    const struct host_options options = {flags_get(args, "kube-bin"),
                                         flags_get(args, "kube-version"), flags_get(args, "config"),
                                         (uint16_t)port};
    if (!check_kube_version(args, err) || !host_up(host, &options, err))
        return false;
    session_progress("the host is ready, with the image " HOST_IMAGE "; its kubeconfig is:");
    puts(host_path(host, HOST_KUBECONFIG));
    return true;
}

static bool down(struct host *host, const struct args *args UNUSED, struct err *err)
{
    if (!host->record)
        session_progress("there is no host in %s", host->folder);
    return !host->record || host_remove(host, err);
}

static bool run_inside(struct host *host, const struct args *args, struct err *err)
{
    return host_exec(host, (char *const *)args->after_dashes, err);
}

static bool load(struct host *host, const struct args *args, struct err *err)
{
    const char *path = args->operands[1];

    if (!text_eq(path, "-") && access(path, R_OK))
        return err_errno(err, "read %s", path);
    return host_exec_ctr(host, "import", path, err);
}

static bool pull(struct host *host, const struct args *args, struct err *err)
{
    return host_exec_ctr(host, "pull", host_image_full_name(args->operands[1]), err);
}

static const struct action {
    const char *name, *operand;
    bool (*run)(struct host *host, const struct args *args, struct err *err);
    bool needs_running;
} actions[] = {
    {"up", NULL, up},
    {"down", NULL, down},
    {"run", NULL, run_inside, true},
    {"load", "FILE", load, true},
    {"pull", "IMAGE", pull, true},
};

static const struct action *find_action(const struct args *args)
{
    bool has_command = args->after_dashes && *args->after_dashes;

    for (const struct action *action = actions; action < actions + COUNT(actions); action++)
        if (text_eq(action->name, args->operands[0]) &&
            args->operand_count == (action->operand ? 2 : 1) &&
            has_command == (action->run == run_inside))
            return action;
    return NULL;
}

static bool check_root(const struct action *action, struct err *err)
{
    struct host_needs needs;

    if (!geteuid())
        return true;

    const char *missing = action->run == up ? host_needs_missing(&needs) : "";
    return err_set(err, ERR_FAILED,
                   "a host needs root, for its namespaces, cgroups and containers%s%s; run this "
                   "with sudo",
                   *missing ? ", and to install " : "", missing);
}

static bool run(const struct args *args, struct err *err)
{
    const struct action *action = find_action(args);
    struct host host;

    if (!action)
        return err_set(err, ERR_USAGE, "expected %s", host_command.operands);
    if (!check_root(action, err) || !host_open(&host, flags_get(args, "data-dir"), err))
        return false;
    if (action->needs_running && !host_pid(&host))
        return err_set(err, ERR_FAILED, "no host runs in %s; start it with sublet host up",
                       host.folder);
    return action->run(&host, args, err);
}

const struct command host_command = {
    .name = "host",
    .summary = "Start, use or remove a one-node host cluster on this machine",
    .operands = "up | down | load FILE | pull IMAGE | run -- COMMAND...",
    .min_operands = 1,
    .max_operands = 2,
    .takes_dashes = true,
    .flags = flags,
    .example = "export KUBECONFIG=$(sudo sublet host up)\n"
               "  kubectl get nodes\n"
               "  sudo sublet host down",
    .run = run,
};
