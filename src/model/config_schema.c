/* Every key of the configuration file, one a line. docs/configuration.md describes them. */
#include "model/config.h"

#include "base/clock.h"

#include <string.h>

static const char *check_flag(const json_t *value)
{
    return text_starts(js_str(value, ""), "-") ? NULL : "a flag, such as --name=value";
}

static const char *check_dns_name(const json_t *value)
{
    const char *name = js_str(value, "");
    bool valid = strlen(name) <= 253;

    for (const char *label = name; valid; label++) {
        size_t len = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-");

        valid = len && len <= 63 && label[0] != '-' && label[len - 1] != '-';
        label += len;
        if (valid && !*label)
            return NULL;
        valid = valid && *label == '.';
    }
    return "a DNS name in lower case, without a final dot";
}

static const char *check_interval(const json_t *value)
{
    int64_t interval = config_duration(value, "");

    return interval >= SECOND && interval <= 10 * MINUTE ? NULL : "from 1s to 10m";
}

// clang-format off
const struct config_row config_schema[] = {
    {"annotations.allow[]", CONFIG_STRING},
    {"annotations.presets", CONFIG_LIST, "[nginx]"},
    {"annotations.presets[]", CONFIG_STRING, .allowed = "aws cert-manager external-dns nginx"},
    {"isolation.hostnames", CONFIG_LIST, "[\"*\"]"},
    {"isolation.hostnames[]", CONFIG_STRING},
    {"apiServer.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"controllerManager.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"dns.zone", CONFIG_STRING, "cluster.local", .check = check_dns_name},
    {"isolation.pods.hostNamespaces", CONFIG_BOOL, "false"},
    {"isolation.pods.hostPorts", CONFIG_BOOL, "false"},
    {"isolation.pods.privileged", CONFIG_BOOL, "false"},
    {"isolation.pods.probeHosts", CONFIG_BOOL, "false"},
    {"isolation.pods.resourceClaims", CONFIG_BOOL, "false"},
    {"isolation.pods.unconfined", CONFIG_BOOL, "false"},
    {"isolation.pods.capabilities[]", CONFIG_STRING},
    {"isolation.pods.runtimeClasses[]", CONFIG_STRING},
    {"isolation.pods.sysctls[]", CONFIG_STRING},
    {"isolation.pods.tolerations[]", CONFIG_STRING},
    {"isolation.pods.volumeTypes[]", CONFIG_STRING},
    {"isolation.pods.schedulers", CONFIG_LIST, "['*']"},
    {"isolation.pods.schedulers[]", CONFIG_STRING},
    {"nodes.all", CONFIG_BOOL, "false"},
    {"pods.defaultServiceAccount", CONFIG_STRING, "default", .check = check_dns_name},
    {"pods.labels[]", CONFIG_STRING},
    {"pods.nodeSelector.*", CONFIG_STRING},
    {"pods.priorityClasses.*", CONFIG_STRING, .check = check_dns_name},
    {"pods.serviceAccounts.*", CONFIG_STRING, .check = check_dns_name},
    {"verticalPodAutoscaler.enabled", CONFIG_BOOL, "false"},
    {"verticalPodAutoscaler.interval", CONFIG_DURATION, "1m", .check = check_interval},
    {0},
};
// clang-format on
