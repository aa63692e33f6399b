#include "admin/host_defaults.h"
#include "admin/priority_class.h"
#include "admin/rollout.h"
#include "backup/transfer.h"
#include "cli/change.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/output.h"
#include "cli/settings_flags.h"
#include "spec/objects.h"

#include <stdio.h>

static const struct flag flags[] = {
    SETTINGS_FLAGS,
    {"dry-run", NULL, "Print the objects and what would change, and change nothing"},
    {"output", "FORMAT", "For --dry-run: yaml or json", .letter = 'o', .choices = "json yaml"},
    {"wait", NULL, "Wait until the tenant is ready", "true"},
    FORCE_FLAG,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static void print_objects(const struct args *args, const char *namespace, const json_t *settings)
{
    const char *format = flags_get(args, "output");

    output_print(format ? format : "yaml",
                 json_pack("{ss ss so}", "apiVersion", "v1", "kind", "List", "items",
                           objects_make(args->operands[0], namespace, settings)));
}

/* It needs no host, and then knows of no tenant. */
static bool rehearse(struct session *session, const struct args *args,
                     struct settings_choice *choice, struct err *err)
{
    const char *name = args->operands[0], *chosen = flags_get(args, "namespace");
    const char *namespace = chosen ? chosen : tenant_lookup_usual_namespace(name);
    struct tenant_lookup found = {0};
    struct err unknown;
    const json_t *settings;

    if (!settings_check_namespace(namespace, err))
        return false;

    bool is_known = session_open(session, args, "namespace", &unknown) &&
                    tenant_lookup_search(session, name, &found, &unknown) &&
                    host_defaults_learn(session, choice, &unknown) &&
                    tenant_lookup_check_own(&found, "", NULL, &unknown);
    if (is_known && found.config_map) {
        namespace = found.namespace;
        settings = tenant_lookup_check_settings(&found, err)
                       ? change_prepare(session, &found, choice, true, err)
                       : NULL;
    } else {
        settings = settle_choice(choice, NULL, err);
    }
    if (!settings)
        return false;
    if (!is_known)
        session_progress("these are the objects of a new tenant: %s", unknown.text);
    print_objects(args, namespace, settings);
    return true;
}

static bool finish(struct session *session, const struct tenant_lookup *found, bool wait,
                   struct err *err)
{
    if (js_bool(found->settings, "paused")) {
        if (!rollout_finish(session, found, err))
            return false;
        printf("tenant %s is paused; to start it, run: sublet resume %s%s\n", found->name,
               found->name, tenant_lookup_flag(found));
        return true;
    }
    if (wait && !rollout_finish(session, found, err))
        return false;
    printf("tenant %s is %s; try: sublet connect %s%s -- kubectl get namespaces\n", found->name,
           wait ? "ready" : "starting", found->name, tenant_lookup_flag(found));
    return true;
}

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct settings_choice choice;
    struct tenant_lookup found;

    if (flags_get(args, "output") && !flags_get(args, "dry-run"))
        return err_set(err, ERR_USAGE, "--output needs --dry-run");
    if (!settings_check_name(args->operands[0], err) || !settings_flags_read(args, &choice, err))
        return false;
    if (flags_get(args, "dry-run"))
        return rehearse(&session, args, &choice, err);
    if (!session_open_timed(&session, args, err) ||
        !tenant_lookup_read(&session, args->operands[0], &found, err) ||
        !tenant_lookup_check_own(&found, "", NULL, err) ||
        !host_defaults_learn(&session, &choice, err))
        return false;

    json_t *settings = change_prepare(&session, &found, &choice, flags_get(args, "force"), err);
    if (settings && !found.config_map && !js_get(choice.given, "pod.priorityClassName") &&
        priority_class_is_available(&session))
        js_set_str(settings, "pod.priorityClassName", OWN_PRIORITY_CLASS);
    if (!settings || !transfer_check_upgrade(&session, &found, settings, err) ||
        !rollout_apply(&session, &found, settings, &choice, err))
        return false;
    session_progress("tenant %s: Kubernetes %s in namespace %s", found.name,
                     kube_version_text(settings_version(settings)), found.namespace);
    if (config_duration(settings, "ttl"))
        session_progress("it expires at the age of %s", js_str(settings, "ttl"));
    if (!settings_helper_image(settings) &&
        (js_len(settings, "imagePullSecrets") ||
         js_entry(settings, "pod.nodeSelector", "kubernetes.io/arch")))
        session_progress(
            "not every pod could run sublet's image, so hostname -f will be short; set "
            "helperImage to a public image with a shell");
    return finish(&session, &found, flags_get(args, "wait"), err);
}

const struct command create_command = {
    .name = "create",
    .summary = "Make a tenant inside the host, or change its settings",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet create blue --kube-version 1.35",
    .run = run,
};
