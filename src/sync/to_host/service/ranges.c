#include "sync/to_host/service/ranges.h"

#include "base/digest.h"
#include "net/cidr.h"
#include "sync/to_host/service/network.h"

const struct resource RES_SERVICE_CIDRS = {"networking.k8s.io/v1", "ServiceCIDR", "servicecidrs"};

static bool can_add(const struct syncer *syncer)
{
    return syncer->network && syncer->network->can_add_ranges;
}

static json_t *ranges_in(struct cluster *cluster)
{
    json_t *ranges = json_array();

    JS_EACH (object, cache_list(cluster_cache(cluster, &RES_SERVICE_CIDRS), NULL))
        if (!obj_deleting(object))
            json_array_extend(ranges, js_get(object, "spec.cidrs"));
    return ranges;
}

/* The stored ServiceCIDRs overrule the API server's flag. */
static const json_t *tenant_ranges(const struct syncer *syncer)
{
    bool stored = can_add(syncer) &&
                  cache_state(cluster_cache(syncer->tenant, &RES_SERVICE_CIDRS)) == CACHE_SYNCED;

    return stored ? ranges_in(syncer->tenant) : syncer->network->flag_ranges;
}

static const char *first_missing(const struct syncer *syncer)
{
    json_t *wanted = js_copy(syncer->network->ranges);
    const json_t *present = tenant_ranges(syncer);

    if (cache_state(cluster_cache(syncer->tenant, &RES_SERVICE_CIDRS)) != CACHE_SYNCED)
        return NULL;
    if (syncer->network->follows_host)
        json_array_extend(wanted, ranges_in(syncer->host));
    JS_EACH (range, wanted)
        if (!cidr_list_contains(present, js_str(range, "")))
            return js_str(range, "");
    return NULL;
}

bool ranges_are_in_place(const struct syncer *syncer)
{
    return !can_add(syncer) ||
           (cache_state(cluster_cache(syncer->tenant, &RES_SERVICE_CIDRS)) != CACHE_LOADING &&
            !first_missing(syncer));
}

static void plan_ranges(struct plan *plan, void *context, const char *key UNUSED)
{
    const struct syncer *syncer = context;
    struct cache *cache = cluster_cache(syncer->tenant, &RES_SERVICE_CIDRS);
    const char *range = first_missing(syncer);
    const char *name = scratch_printf("host-%s", digest_text(10, range ? range : "", NULL));
    json_t *object = obj_new(&RES_SERVICE_CIDRS, NULL, name);

    if (!range || cache_has(cache, name))
        return;
    js_set(object, "spec.cidrs", json_pack("[s]", range));
    plan_create(plan, cache, object);
}

static void on_change(struct reconciler *reconciler, void *context UNUSED,
                      struct cache_event *event UNUSED)
{
    reconciler_enqueue(reconciler, RANGES_KEY);
}

void ranges_start(struct syncer *syncer)
{
    if (!can_add(syncer))
        return;

    struct reconciler *reconciler =
        reconciler_new(syncer->executor, "sublet/service-ranges", plan_ranges, syncer);
    syncer->ranges = reconciler;
    reconciler_watch_optional(reconciler, cluster_cache(syncer->tenant, &RES_SERVICE_CIDRS),
                              on_change);
    if (syncer->network->follows_host)
        reconciler_follow(reconciler, cluster_cache(syncer->host, &RES_SERVICE_CIDRS), on_change);
}

static void ignore(struct reconciler *reconciler UNUSED, void *context UNUSED,
                   struct cache_event *event UNUSED)
{
}

void ranges_need(struct reconciler *reconciler, const struct syncer *syncer)
{
    if (can_add(syncer))
        reconciler_watch_optional(reconciler, cluster_cache(syncer->tenant, &RES_SERVICE_CIDRS),
                                  ignore);
}

bool ranges_admit(const struct syncer *syncer, const json_t *service)
{
    JS_EACH (ip, syncer->network ? js_get(service, "spec.clusterIPs") : NULL)
        if (!js_is(ip, "", "None") && !cidr_list_contains(tenant_ranges(syncer), js_str(ip, "")))
            return false;
    return true;
}

static const char *pick_in_family(const struct syncer *syncer, bool is_v6, const char *salt)
{
    JS_EACH (range, syncer->network->flag_ranges)
        if (is_v6 == cidr_is_v6(js_str(range, "")))
            return cidr_pick(js_str(range, ""), digest_number(salt, NULL));
    return NULL;
}

void ranges_pick(const struct syncer *syncer, json_t *service, const char *salt)
{
    const json_t *families = js_get(service, "spec.ipFamilies");
    json_t *addresses = json_array();

    JS_EACH (family, families) {
        const char *ip = pick_in_family(syncer, js_is(family, "", "IPv6"), salt);

        if (ip)
            js_add_str(addresses, ip);
    }
    JS_EACH (range, json_array_size(families) ? NULL : syncer->network->flag_ranges)
        if (!range_index || text_ends(js_str(service, "spec.ipFamilyPolicy"), "DualStack"))
            json_array_append(addresses,
                              js_string(cidr_pick(js_str(range, ""), digest_number(salt, NULL))));
    js_set(service, "spec.clusterIP", json_array_get(addresses, 0));
    js_set(service, "spec.clusterIPs", addresses);
}
