#include "cli/upgrade.h"

#include "admin/rollout.h"
#include "backup/transfer.h"
#include "spec/settings.h"

#include <stdio.h>

/* One tenant on its way. */
struct step {
    struct tenant_lookup found;
    const json_t *settings;
    bool is_new_release;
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

static bool prepare(const struct upgrade *upgrade, struct step *step, struct err *err)
{
    step->settings = change_prepare(upgrade->session, &step->found, &upgrade->choice,
                                    upgrade->is_dry_run || upgrade->force, err);
    step->is_new_release =
        step->settings && !transfer_is_same_release(step->found.settings, step->settings);
    return step->settings != NULL;
}

/* serve takes the snapshot, between its last write as the old release and its first as the new.
 * Settings that are there already are applied too, since an earlier run may have been cut short. */
static bool begin(const struct upgrade *upgrade, struct step *step, struct err *err)
{
    struct session *session = upgrade->session;
    struct tenant_lookup *found = &step->found;

    if (!transfer_check_upgrade(session, found, step->settings, err))
        return false;
    if (step->is_new_release) {
        session_progress("upgrading tenant %s from %s", found->name, release_of(found->settings));
        tell_way_back(found, found->settings, step->settings);
    }
    return rollout_apply(session, found, step->settings, &upgrade->choice, err);
}

static bool finish(struct session *session, const struct step *step, struct err *err)
{
    const struct tenant_lookup *found = &step->found;
    const char *release = release_of(step->settings);
    bool is_paused = js_bool(step->settings, "paused");

    if (!is_paused && !rollout_finish(session, found, err))
        return false;
    if (!step->is_new_release)
        printf("tenant %s already has %s\n", found->name, release);
    else if (is_paused)
        printf("tenant %s is paused; on resume it takes a snapshot, and runs %s\n", found->name,
               release);
    else
        printf("tenant %s runs %s; to go back to the snapshot from before, run: sublet restore "
               "%s%s --before-upgrade\n",
               found->name, release, found->name, tenant_lookup_flag(found));
    (void)fflush(stdout);
    return true;
}

bool upgrade_one(const struct upgrade *upgrade, const char *name, struct err *err)
{
    struct session *session = upgrade->session;
    struct step step;

    return tenant_lookup_require(session, name, &step.found, err) &&
           check_own(&step.found, upgrade->choice.given, err) && prepare(upgrade, &step, err) &&
           (upgrade->is_dry_run || (begin(upgrade, &step, err) && finish(session, &step, err)));
}

struct campaign {
    const struct upgrade *upgrade;
    json_t *tenants; /* those that this command may change */
    size_t next, done;
    bool is_proven; /* a running tenant has come up after a change of release */
    struct err first_failure;
    size_t failures;
};

static bool look_up(struct session *session, const json_t *tenant, struct tenant_lookup *found,
                    struct err *err)
{
    session->namespace = js_str(tenant, "namespace");
    return tenant_lookup_require(session, js_str(tenant, "name"), found, err);
}

static void note_failure(struct campaign *campaign, const json_t *tenant, struct err *err)
{
    session_progress("tenant %s failed: %s", js_str(tenant, "name"), err->text);
    err_wrap(err, "tenant %s", js_str(tenant, "name"));
    if (!campaign->failures++)
        campaign->first_failure = *err;
}

/* So that a version which some tenant cannot take is found before any tenant has changed. */
static void enlist(struct campaign *campaign, json_t *tenant)
{
    const struct upgrade *upgrade = campaign->upgrade;
    struct tenant_lookup found;
    struct err err;

    if (text_among(js_str(tenant, "state"), "retained incomplete")) {
        session_progress("skipping tenant %s, which is %s", js_str(tenant, "name"),
                         js_str(tenant, "state"));
        return;
    }
    if (js_is(tenant, "managedBy", "sublet"))
        json_array_append(campaign->tenants, tenant);

    SCRATCH;
    bool ok = look_up(upgrade->session, tenant, &found, &err);
    if (ok && !check_own(&found, upgrade->choice.given, &err)) {
        session_progress("skipping: %s", err.text);
        return;
    }

    const json_t *settings = ok ? settle_choice(&upgrade->choice, found.settings, &err) : NULL;
    if (!settings ||
        !settings_check_change(found.settings, settings,
                               tenant_lookup_served_version(upgrade->session, &found), &err))
        note_failure(campaign, tenant, &err);
}

static void tell(const struct campaign *campaign, size_t index, const char *what)
{
    session_progress("[%zu/%zu] %s tenant %s", index + 1, json_array_size(campaign->tenants), what,
                     js_str(json_array_get(campaign->tenants, index), "name"));
}

/* Tenants that have begun are waited for even after a failure, so that each one's result is told.
 */
static void run_batch(struct campaign *campaign, size_t size)
{
    SCRATCH;
    const struct upgrade *upgrade = campaign->upgrade;
    struct session *session = upgrade->session;
    struct step *steps = scratch_alloc(size * sizeof *steps);
    size_t first = campaign->next, begun = 0;
    const json_t *tenant;
    struct err err;

    while (begun < size && !campaign->failures &&
           (tenant = json_array_get(campaign->tenants, campaign->next))) {
        struct step *step = &steps[begun];

        tell(campaign, campaign->next++, upgrade->is_dry_run ? "checking" : "changing");
        if (look_up(session, tenant, &step->found, &err) && prepare(upgrade, step, &err) &&
            (upgrade->is_dry_run || begin(upgrade, step, &err)))
            begun++;
        else
            note_failure(campaign, tenant, &err);
    }
    for (size_t i = 0; i < begun && !upgrade->is_dry_run; i++) {
        bool runs = !js_bool(steps[i].settings, "paused");

        if (runs)
            tell(campaign, first + i, "waiting for");
        if (finish(session, &steps[i], &err)) {
            campaign->done++;
            campaign->is_proven |= runs && steps[i].is_new_release;
        } else {
            note_failure(campaign, json_array_get(campaign->tenants, first + i), &err);
        }
    }
}

bool upgrade_many(const struct upgrade *upgrade, const json_t *tenants, size_t batch_size,
                  struct err *err)
{
    struct campaign campaign = {upgrade, json_array()};

    JS_EACH (tenant, tenants)
        enlist(&campaign, tenant);

    size_t count = json_array_size(campaign.tenants);
    if (campaign.failures)
        return err_set(err, ERR_INVALID, "nothing was changed; narrow the selector, or mend %s",
                       campaign.first_failure.text);
    if (!count)
        return err_set(err, ERR_NOT_FOUND, "no tenant %s; see sublet list -o wide",
                       json_array_size(tenants) ? "that matches was made by sublet create"
                                                : "matches");
    /* A release that cannot start then stops only one tenant. */
    while (!campaign.failures && campaign.next < count)
        run_batch(&campaign, campaign.is_proven ? batch_size : 1);
    if (campaign.failures)
        return err_set(err, campaign.first_failure.kind,
                       "stopped with %zu done, %zu failed and %zu untouched; to go on, mend this "
                       "and run the command again: %s",
                       campaign.done, campaign.failures, count - campaign.next,
                       campaign.first_failure.text);
    if (!upgrade->is_dry_run)
        printf("%zu done, %zu skipped\n", count, json_array_size(tenants) - count);
    return true;
}
