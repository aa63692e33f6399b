#include "sync/to_host/service/members.h"

#include "base/digest.h"
#include "net/address.h"

#define HOLDER "spec.holderIdentity"
#define SILENCE_LIMIT (10 * SECOND)

struct roll {
    const struct syncer *syncer;
    struct cache *leases;
    struct map heard; /* key -> when its Lease last changed, on the monotonic clock */
};

static bool has_replicas(const struct syncer *syncer)
{
    return syncer->network && syncer->network->has_replicas;
}

/* A tenant's name has no dot, so no other tenant's Leases start like this. */
static const char *lease_prefix(const char *tenant)
{
    return scratch_printf("sublet.%s.replica-", tenant);
}

static const char *id_of(const char *address, int64_t api_port)
{
    return digest_text(10, address, js_dump(json_integer(api_port)), NULL);
}

const char *members_lease_name(const char *tenant, const struct host_network *network)
{
    return scratch_printf("%s%s", lease_prefix(tenant), id_of(network->address, network->api_port));
}

const char *members_identity(const struct host_network *network)
{
    return scratch_printf("%s %u %u", network->address, network->api_port, network->dns_port);
}

static bool read_port(const char **rest, int64_t *port)
{
    const char *word = text_next(rest, ' ');

    return word && text_to_int(word, port) && *port > 0 && *port <= UINT16_MAX;
}

static void add_member(json_t *members, const char *identity)
{
    const char *ip = text_next(&identity, ' ');
    int64_t api_port, dns_port;

    if (!ip || !address_from_ip(&(struct address){0}, ip, 0) || !read_port(&identity, &api_port) ||
        !read_port(&identity, &dns_port) || js_find(members, "id", id_of(ip, api_port)))
        return;
    json_array_append(members,
                      json_pack("{ss sI sI ss}", "address", ip, "apiPort", (json_int_t)api_port,
                                "dnsPort", (json_int_t)dns_port, "id", id_of(ip, api_port)));
}

json_t *members_list(const struct syncer *syncer)
{
    json_t *members = json_array();

    if (syncer->network && syncer->network->address)
        add_member(members, members_identity(syncer->network));
    JS_EACH (lease, has_replicas(syncer)
                        ? cache_list(cluster_cache(syncer->host, &RES_LEASES), NULL)
                        : NULL)
        if (text_starts(obj_name(lease), lease_prefix(syncer->name)))
            add_member(members, js_str(lease, HOLDER));
    js_sort_by(members, "id");
    return members;
}

void members_watch(struct reconciler *reconciler, const struct syncer *syncer, trigger_fn *trigger)
{
    if (has_replicas(syncer))
        reconciler_watch(reconciler, cluster_cache(syncer->host, &RES_LEASES), trigger);
}

bool members_changed(const struct cache_event *event)
{
    return cache_event_changed(event, HOLDER);
}

static void plan_lease(struct plan *plan, void *context, const char *key)
{
    const struct roll *self = context;
    const int64_t *heard = map_get(&self->heard, key);
    const json_t *lease = cache_get(self->leases, key);

    if (!heard || obj_deleting(lease))
        return;

    int64_t left = *heard + SILENCE_LIMIT - clock_monotonic();
    if (left > 0)
        plan_again_at(plan, plan->now + left);
    else
        plan_delete(plan, self->leases, lease, .if_unchanged = true);
}

static void on_lease(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    struct roll *self = context;

    if (!text_starts(key_name(event->key), lease_prefix(self->syncer->name)))
        return;
    if (event->after.len)
        *(int64_t *)map_ensure(&self->heard, event->key, sizeof(int64_t)) = clock_monotonic();
    else
        free(map_remove(&self->heard, event->key));
    reconciler_enqueue(reconciler, event->key);
}

void members_start(struct syncer *syncer)
{
    if (!has_replicas(syncer))
        return;

    struct roll *self = executor_alloc(syncer->executor, sizeof *self);
    *self = (struct roll){syncer, cluster_cache(syncer->host, &RES_LEASES)};
    executor_own_map(syncer->executor, &self->heard, free);
    members_watch(reconciler_new(syncer->executor, "sublet/replicas", plan_lease, self), syncer,
                  on_lease);
}
