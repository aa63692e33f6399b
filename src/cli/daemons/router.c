#include "router/router.h"

#include "cli/command.h"
#include "cli/common_flags.h"
#include "config/checks.h"
#include "proc/tunables.h"

enum {
    MAX_PER_TENANT = 65536
};

static const struct flag flags[] = {
    {"domain", "DOMAIN", "A tenant's name is its host namespace, followed by this",
     .required = true},
    {"listen", "ADDR:PORT", "Where clients connect", ":8443"},
    {"max-per-tenant", "N", "The most connections that one tenant may have", "1024"},
    {"shutdown-delay", "DURATION", "How long it goes on serving after it is told to stop", "0"},
    {"kubeconfig", "FILE", "How to reach the host (default: as kubectl does)"},
    {"context", "NAME", "Context in that kubeconfig (default: its current one)"},
    MONITORING_FLAGS,
    {0},
};

static bool run(const struct args *args, struct err *err)
{
    struct router_options options = {flags_get(args, "kubeconfig"), flags_get(args, "context"),
                                     flags_get(args, "domain")};
    const char *expected = check_router_domain(js_string(options.domain));

    if (expected)
        return flags_reject(args, "domain", expected, err);
    if (!address_parse(&options.listen, flags_get(args, "listen")))
        return flags_reject(args, "listen", "an IP address and a port, such as :8443", err);
    tunables_raise_file_limit();
    return flags_count(args, "max-per-tenant", 1, MAX_PER_TENANT, &options.max_per_tenant, err) &&
           flags_duration(args, "shutdown-delay", 0, INT64_MAX, "a duration such as 15s",
                          &options.shutdown_delay, err) &&
           monitoring_apply(args, &options.health_listen, err) && router_run(&options, err);
}

const struct command router_command = {
    .name = "router",
    .summary = "Serve the APIs of a host's tenants at one address, by passing TLS through",
    .flags = flags,
    .example = "sublet router --domain k8s.example.com",
    .run = run,
};
