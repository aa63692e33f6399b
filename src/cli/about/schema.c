/* What scripts/charts and scripts/reference write their files from. The help does not list it. */
#include "cli/command.h"
#include "contract/synced_kinds.h"
#include "model/kube_version.h"
#include "spec/objects.h"

#include <stdio.h>

static json_t *describe_rows(const struct config_row *row)
{
    static const char *const types[] = {
        [CONFIG_OBJECT] = "object",     [CONFIG_MAP] = "map",   [CONFIG_LIST] = "list",
        [CONFIG_BOOL] = "bool",         [CONFIG_INT] = "int",   [CONFIG_STRING] = "string",
        [CONFIG_DURATION] = "duration", [CONFIG_CIDR] = "CIDR", [CONFIG_QUANTITY] = "quantity",
    };
    json_t *rows = json_array();

    for (; row->path; row++)
        json_array_append(rows,
                          json_pack("{ss ss so* ss* sb ss* ss* sb ss* ss*}", "path", row->path,
                                    "type", types[row->type], "default", config_preset(row),
                                    "allowed", row->allowed, "required", row->required, "help",
                                    row->help, "flag", row->flag, "open", row->open, "openKeys",
                                    row->open_keys, "closedBy", row->closed_by));
    return rows;
}

static json_t *describe_kinds(const struct resource *const *kind)
{
    json_t *kinds = json_array();

    for (; *kind; kind++)
        json_array_append(kinds,
                          json_pack("[ss]", key_namespace((*kind)->api_version), (*kind)->plural));
    return kinds;
}

static json_t *describe_versions(void)
{
    json_t *versions = json_object();

    for (struct kube_version at = {KUBE_OLDEST_MINOR, -1}; !kube_version_warning(at); at.minor++)
        json_object_set(versions, kube_version_text(at),
                        js_string(kube_version_text(kube_version_exact(at))));
    return versions;
}

static bool run(const struct args *args UNUSED, struct err *err UNUSED)
{
    puts(js_dump(json_pack("{so so so so so ss}", "settings", describe_rows(settings_schema()),
                           "config", describe_rows(config_schema()), "ownKinds",
                           describe_kinds(objects_kinds), "syncedKinds",
                           describe_kinds(synced_kinds_resources()), "versions",
                           describe_versions(), "defaultVersion", KUBE_DEFAULT)));
    return true;
}

const struct command schema_command = {
    .name = "schema",
    .summary = "Print the tables of settings, configuration keys and kinds, for sublet's build",
    .flags = (const struct flag[]){{0}},
    .example = "sublet schema",
    .run = run,
};
