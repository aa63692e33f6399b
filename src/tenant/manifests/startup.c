#include "tenant/manifests/startup.h"

#include "base/digest.h"
#include "base/log.h"
#include "config/manifests.h"
#include "tenant/control/workers_state.h"
#include "tenant/lifecycle.h"
#include "tenant/manifests/applier.h"
#include "tenant/publisher.h"

/* How long a problem stands before it ends a first start. */
#define GIVE_UP_AFTER (10 * SECOND)

static void on_started(void *tenant)
{
    ((struct tenant *)tenant)->workers->manifests.have_started = true;
}

static void on_verdict(void *arg, const char *problem)
{
    struct tenant *tenant = arg;
    struct manifests_state *state = &tenant->workers->manifests;
    uint64_t hash = problem ? digest_number(problem, NULL) : 0;

    publisher_set_manifests(tenant, manifests_digest(js_get(tenant->config, "manifests")), problem);
    if (hash != state->problem_hash) {
        state->problem_hash = hash;
        state->problem_since = clock_monotonic();
        if (problem)
            log_error("%s", problem);
        else
            log_info("the manifests are applied now");
    }
    /* A pod stays, since new settings can reach it. */
    if (problem && !state->have_started && !tenant->options.settings_path &&
        clock_monotonic() > state->problem_since + GIVE_UP_AFTER)
        tenant_fail(tenant, "%s", problem);
}

void startup_manifests_apply(struct tenant *tenant)
{
    const struct syncer *syncer = &tenant->workers->syncer;
    const json_t *manifests = js_get(tenant->config, "manifests");

    if (json_object_size(manifests))
        applier_start(syncer->executor, syncer->tenant, manifests,
                      (struct applier_listener){on_started, on_verdict, tenant});
    else
        on_started(tenant);
}

bool startup_manifests_are_awaited(const struct tenant *tenant)
{
    return !tenant->workers->manifests.have_started;
}

bool startup_manifests_await(struct tenant *tenant, struct err *err UNUSED)
{
    while (startup_manifests_are_awaited(tenant) && !tenant->stopping)
        lifecycle_wait(tenant);
    return true;
}
