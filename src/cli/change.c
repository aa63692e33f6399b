#include "cli/change.h"

#include "admin/preview.h"
#include "admin/rollout.h"
#include "admin/withdrawals.h"
#include "manager/api.h"
#include "manager/manager.h"
#include "spec/settings.h"

/* Far above the time between renewals, for clocks that differ. */
#define LEASE_IS_STALE (5 * MINUTE)

/* Without the right to look for its Lease, its API must do as a sign. */
static bool lacks_manager(struct session *session)
{
    const struct session_query query = {.fields = "metadata.name=" MANAGER_LEASE};
    const struct kube_request api = {.path = resource_group_path(API_VERSION)};
    struct err ignored;

    if (!session_send(session, api, &ignored))
        return session->status == STATUS_NOT_FOUND;

    const json_t *leases = session_list(session, &RES_LEASES, NULL, query, &ignored);
    JS_EACH (lease, leases)
        if (*js_str(lease, "spec.holderIdentity") &&
            js_time(lease, "spec.renewTime") > clock_now() - LEASE_IS_STALE)
            return false;
    return leases != NULL;
}

static bool check_ttl(struct session *session, const struct tenant_lookup *found,
                      const json_t *settings, bool force, struct err *err)
{
    int64_t ttl = config_duration(settings, "ttl");

    if (!ttl || !lacks_manager(session))
        return true;
    if (!force && ttl != config_duration(found->settings, "ttl"))
        return err_set(err, ERR_INVALID,
                       "ttl would have no effect, since no manager runs on the host to delete the "
                       "tenant; install one, or give --force if one is to come");
    session_progress("ttl has no effect until a manager runs on the host");
    return true;
}

static bool check_withdrawals(struct session *session, const struct tenant_lookup *found,
                              const json_t *settings, bool force, struct err *err)
{
    const struct tenant_change change = {found->name, found->namespace, found->settings, settings};
    const struct host_survey survey = host_survey_run(session, withdrawals_find, &change);
    const json_t *losses = js_get(survey.findings, "losses");

    if (json_array_size(losses))
        session_progress("the new defaults would withdraw this from tenant %s:", found->name);
    JS_EACH (loss, losses)
        session_progress("  %s", js_str(loss, ""));
    if (js_len(survey.findings, "keep"))
        session_progress("to keep it, give upgrade -f a file with: %s",
                         js_dump(js_get(survey.findings, "keep")));
    if (force)
        return true;
    if (json_array_size(losses))
        return err_set(err, ERR_INVALID,
                       "nothing was changed; give those settings too, or go on with --force");
    return !survey.failure ||
           err_set(err, ERR_FAILED,
                   "cannot tell what the new defaults would withdraw: %s; go on with --force",
                   survey.failure);
}

json_t *change_prepare(struct session *session, const struct tenant_lookup *found,
                       const struct settings_choice *choice, bool force, struct err *err)
{
    json_t *before = found->settings, *settings;

    if ((!found->config_map && !rollout_retained(session, found, &before, err)) ||
        !(settings = settle_choice(choice, before, err)))
        return NULL;
    if (before && !found->config_map)
        session_progress("adopting the retained state in namespace %s", found->namespace);
    if (before &&
        !settings_check_change(before, settings, tenant_lookup_served_version(session, found), err))
        return NULL;
    preview_changes(found, settings);

    const char *warning = kube_version_warning(settings_version(settings));
    if (warning)
        session_progress("%s", warning);

    bool ok = check_ttl(session, found, settings, force, err) &&
              (!found->config_map || check_withdrawals(session, found, settings, force, err));
    return ok ? settings : NULL;
}
