/* Every key of the configuration file, one a line. docs/configuration.md describes them. */
#include "model/config.h"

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

// clang-format off
const struct config_row config_schema[] = {
    {"apiServer.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"controllerManager.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"dns.zone", CONFIG_STRING, "cluster.local", .check = check_dns_name},
    {"nodes.all", CONFIG_BOOL, "false"},
    {0},
};
// clang-format on
