#include "tenant/ha/replica.h"

#include "base/log.h"
#include "kube/election.h"
#include "net/loop.h"
#include "sync/to_host/service/members.h"
#include "tenant/control/apiserver.h"
#include "tenant/lifecycle.h"
#include "tenant/network/network.h"

#include <assert.h>

#define PROBE_INTERVAL (2 * SECOND)
#define PROBE_TIMEOUT (5 * SECOND)
/* Longer than etcd takes to find a new leader, or the API server to restart. */
#define UNHEALTHY_AFTER (15 * SECOND)

enum {
    MAX_EXECUTORS = 2
};

/* A Lease that this replica may stand for. */
struct candidacy {
    struct tenant *tenant;
    struct election *election; /* NULL while it does not */
    bool is_resigning;
};

struct replica {
    struct kube_client *lease_client, *probe_client;
    struct candidacy lead, membership;
    struct executor *executors[MAX_EXECUTORS];
    size_t executor_count;
    bool leads, is_healthy, has_joined, is_leaving;
    struct timer probe, health_limit;
};

static bool may_write(const void *arg)
{
    const struct replica *self = arg;

    return self->lead.election && election_is_leader(self->lead.election);
}

static void set_leading(void *arg, bool leads)
{
    struct replica *self = ((struct candidacy *)arg)->tenant->replica;

    if (self->leads == leads)
        return;
    self->leads = leads;
    log_info("this replica %s", leads ? "leads" : "no longer leads");
    election_show_leader(leads);
    for (size_t i = 0; i < self->executor_count; i++)
        executor_set_standby(self->executors[i], !leads);
}

static void ignore(void *candidacy UNUSED, bool holds UNUSED)
{
}

static void stand(struct candidacy *candidacy)
{
    const struct tenant *tenant = candidacy->tenant;
    const struct host_network *network = &tenant->network->host;
    struct election_options options = {tenant->replica->lease_client, tenant->host_namespace,
                                       .arg = candidacy};

    if (candidacy == &tenant->replica->lead) {
        options.name = scratch_printf("sublet.%s", tenant->options.name);
        options.identity = election_identity();
        options.on_change = set_leading;
    } else {
        options.name = members_lease_name(tenant->options.name, network);
        options.identity = members_identity(network);
        options.on_change = ignore;
    }
    candidacy->election = election_new(&options);
}

static void update_candidacies(struct tenant *tenant);

static void on_resigned(void *arg)
{
    struct candidacy *candidacy = arg;

    election_free(candidacy->election);
    *candidacy = (struct candidacy){candidacy->tenant};
    update_candidacies(candidacy->tenant);
}

static void update_candidacy(struct candidacy *candidacy, bool is_wanted)
{
    if (is_wanted && !candidacy->election) {
        stand(candidacy);
    } else if (!is_wanted && candidacy->election && !candidacy->is_resigning) {
        candidacy->is_resigning = true;
        election_resign(candidacy->election, on_resigned);
    }
}

static void update_candidacies(struct tenant *tenant)
{
    struct replica *self = tenant->replica;
    bool is_fit = self->is_healthy && !self->is_leaving;

    if (!is_fit)
        set_leading(&self->lead, false);
    update_candidacy(&self->lead, is_fit);
    update_candidacy(&self->membership,
                     is_fit && self->has_joined && tenant->network->host.address);
}

static void on_unhealthy(void *arg)
{
    struct tenant *tenant = arg;

    log_warn("this replica's API server is not ready, so it leaves the work to the others; check "
             "that it reaches etcd");
    tenant->replica->is_healthy = false;
    update_candidacies(tenant);
}

static void mark_healthy(struct tenant *tenant)
{
    tenant->replica->is_healthy = true;
    timer_start(&tenant->replica->health_limit, UNHEALTHY_AFTER);
    update_candidacies(tenant);
}

static void on_probed(void *arg, const struct kube_reply *reply)
{
    struct tenant *tenant = arg;

    timer_start(&tenant->replica->probe, PROBE_INTERVAL);
    if (kube_ok(reply))
        mark_healthy(tenant);
}

static void probe(void *arg)
{
    struct replica *self = ((struct tenant *)arg)->replica;

    kube_send(self->probe_client,
              &(struct kube_request){
                  .path = "/readyz", .timeout = PROBE_TIMEOUT, .on_done = on_probed, .arg = arg});
}

bool replica_prepare(struct tenant *tenant, struct err *err)
{
    struct kubeconfig config;
    struct replica *self = tenant->replica = tenant_alloc(tenant, sizeof *self);

    *self = (struct replica){.lead = {tenant},
                             .membership = {tenant},
                             .probe = {probe, tenant},
                             .health_limit = {on_unhealthy, tenant}};
    election_show_leader(false);
    /* A client of their own, so that no flood of pods delays a renewal. */
    if (kubeconfig_load(&config, tenant->options.host_kubeconfig, tenant->options.host_context,
                        err))
        self->lease_client = kube_client_new("host", &config, 2, err);
    return self->lease_client != NULL;
}

void replica_free(struct tenant *tenant)
{
    kube_client_free(tenant->replica->lease_client);
    tenant->replica = NULL;
}

void replica_govern(struct tenant *tenant, struct executor *executor)
{
    struct replica *self = tenant->replica;

    if (!self)
        return;
    assert(self->executor_count < MAX_EXECUTORS);
    self->executors[self->executor_count++] = executor;
    executor_set_guard(executor, may_write, self);
    executor_set_standby(executor, !self->leads);
}

void replica_release(struct tenant *tenant, const struct executor *executor)
{
    struct replica *self = tenant->replica;

    for (size_t i = 0; self && i < self->executor_count; i++)
        if (self->executors[i] == executor)
            self->executors[i] = self->executors[--self->executor_count];
}

bool replica_stand(struct tenant *tenant, struct err *err)
{
    struct replica *self = tenant->replica;

    self->probe_client = apiserver_new_client(tenant, 1, err);
    if (!self->probe_client)
        return false;
    timer_start(&self->probe, PROBE_INTERVAL);
    mark_healthy(tenant);
    return true;
}

bool replica_join(struct tenant *tenant, struct err *err UNUSED)
{
    tenant->replica->has_joined = true;
    update_candidacies(tenant);
    return true;
}

void replica_leave(struct tenant *tenant)
{
    struct replica *self = tenant->replica;

    kube_client_free(self->probe_client);
    self->probe_client = NULL;
    timer_stop(&self->probe);
    timer_stop(&self->health_limit);
    self->is_leaving = true;
    update_candidacies(tenant);
    while (self->lead.election || self->membership.election)
        lifecycle_wait(tenant);
}

json_t *replica_status(const struct tenant *tenant)
{
    const struct replica *self = tenant->replica;

    if (!self)
        return NULL;
    return json_pack("{sb so}", "leads", may_write(self), "leader",
                     js_string(self->lead.election ? election_holder(self->lead.election) : ""));
}
