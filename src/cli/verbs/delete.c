#include "admin/rollout.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "spec/objects.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"purge", NULL, "Also remove what deletionPolicy: Retain would keep, or has kept"},
    {"force", NULL, "Even if Helm or a VirtualCluster owns the tenant"},
    {"ignore-not-found", NULL, "Succeed if there is no such tenant"},
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

/* The namespace if `create` made it for this tenant, else NULL. */
static const json_t *made_namespace(struct session *session, const struct tenant_lookup *found)
{
    const json_t *namespace =
        session_get(session, &RES_NAMESPACES, NULL, found->namespace, &(struct err){0});

    return objects_is_made_for(namespace, found->name) ? namespace : NULL;
}

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_lookup found;

    if (!session_open_timed(&session, args, err) ||
        !tenant_lookup_search(&session, args->operands[0], &found, err) ||
        !(flags_get(args, "force") || tenant_lookup_check_own(&found, NULL, NULL, err)))
        return false;

    const char *objection = NULL;
    bool exists = found.config_map || found.has_volumes;
    /* Settings that cannot be read may have said Retain. */
    bool retain =
        exists && (!found.settings || settings_retain(found.settings)) && !flags_get(args, "purge");

    if (!exists && !made_namespace(&session, &found))
        return flags_get(args, "ignore-not-found") || tenant_lookup_not_found(&found, err);
    if (retain && !found.has_volumes)
        return err_set(err, ERR_INVALID,
                       "ConfigMap %s/" OWN_VOLUMES ", which holds on to what is retained, is gone; "
                       "run sublet create %s%s to make it again, or give --purge",
                       found.namespace, found.name, tenant_lookup_flag(&found));
    if (!rollout_delete(&session, &found, retain, &objection, err))
        return false;
    if (retain)
        printf("deleted tenant %s, and retained its state and claims in namespace %s; create "
               "adopts them, and delete --purge removes them\n",
               found.name, found.namespace);
    else if (objection)
        printf("deleted tenant %s; namespace %s stays, because %s\n", found.name, found.namespace,
               text_one_line(objection));
    else
        printf("deleted tenant %s\n", found.name);
    return true;
}

const struct command delete_command = {
    .name = "delete",
    .summary = "Remove a tenant with its workloads and volumes",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet delete blue",
    .run = run,
};
