#include "admin/rollout.h"
#include "backup/transfer.h"
#include "cli/change.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/settings_flags.h"
#include "spec/settings.h"

#include <stdio.h>

static const struct flag flags[] = {
    RELEASE_FLAGS,
    {"file", "FILE", "Settings to change with it, in YAML; all others stay", .letter = 'f'},
    HOSTNAMES_FLAG,
    {"dry-run", NULL, "Only say what would change"},
    FORCE_FLAG,
    TIMEOUT_FLAG,
    SESSION_FLAGS,
    {0},
};

static const char *release_of(const json_t *settings)
{
    return scratch_printf("Kubernetes %s with %s", kube_version_text(settings_version(settings)),
                          settings_image(settings));
}

static bool check_own(const struct tenant_lookup *found, const json_t *given, struct err *err)
{
    const char *key = js_str(json_array_get(js_keys(given), 0), "");

    return tenant_lookup_check_own(
        found, key, js_len(given, "") == 1 ? js_dump(js_get(given, key)) : NULL, err);
}

static void tell_way_back(const struct tenant_lookup *found, const json_t *before,
                          const json_t *after)
{
    const char *apiserver = js_str(before, "apiServerImage");

    session_progress("if it cannot start, go back with: sublet upgrade %s%s --image %s --%s %s",
                     found->name, tenant_lookup_flag(found), js_str(before, "image"),
                     *apiserver ? "apiserver-image" : "kube-version",
                     *apiserver ? apiserver : js_str(before, "kubeVersion"));
    if (!json_equal(js_get(before, "config"), js_get(after, "config")))
        session_progress("that image may not know the new keys under config; then give create -f "
                         "the earlier settings with it");
}

/* serve takes the snapshot, between its last write as the old release and its first as the new. */
static bool upgrade(struct session *session, struct tenant_lookup *found, const json_t *settings,
                    struct err *err)
{
    const json_t *before = found->settings;

    if (!transfer_check_upgrade(session, found, settings, err))
        return false;
    session_progress("upgrading tenant %s from %s", found->name, release_of(before));
    tell_way_back(found, before, settings);
    if (!rollout_apply(session, found, settings, err))
        return false;
    if (js_bool(settings, "paused")) {
        printf("tenant %s is paused; on resume it takes a snapshot, and runs %s\n", found->name,
               release_of(settings));
        return true;
    }
    if (!rollout_finish(session, found, err))
        return false;
    printf("tenant %s runs %s; to go back to the snapshot from before, run: sublet restore %s%s "
           "--before-upgrade\n",
           found->name, release_of(settings), found->name, tenant_lookup_flag(found));
    return true;
}

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct settings_choice choice;
    struct tenant_lookup found;

    if (!settings_flags_read(args, &choice, err))
        return false;
    choice.has_file = false;
    if (!js_len(choice.given, ""))
        return err_set(err, ERR_USAGE, "give --kube-version, --image or --apiserver-image");
    if (!session_open_timed(&session, args, err) ||
        !tenant_lookup_require(&session, args->operands[0], &found, err) ||
        !check_own(&found, choice.given, err))
        return false;

    bool is_dry_run = flags_get(args, "dry-run");
    const json_t *settings =
        change_prepare(&session, &found, &choice, is_dry_run || flags_get(args, "force"), err);
    if (!settings || is_dry_run)
        return settings != NULL;
    if (!transfer_is_same_release(found.settings, settings))
        return upgrade(&session, &found, settings, err);
    /* An earlier run may have been cut short. */
    if (!rollout_apply(&session, &found, settings, err) ||
        !(js_bool(settings, "paused") || rollout_finish(&session, &found, err)))
        return false;
    printf("tenant %s already has %s\n", found.name, release_of(settings));
    return true;
}

const struct command upgrade_command = {
    .name = "upgrade",
    .summary = "Move a tenant to a later Kubernetes or another sublet, after a snapshot",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .example = "sublet upgrade blue --kube-version 1.36",
    .run = run,
};
