/* A manager and its VirtualCluster. The simulated tenant server, which spans namespaces, plays the
 * host. */
#pragma once

#include "manager/api.h"
#include "manager/planners.h"
#include "spec/objects.h"
#include "support/world.h"

#define VC "team/blue"

static struct policy policy;

static inline void start(void)
{
    planners_start(world.executor, world.tenant, &policy);
}

static inline void refuse_null(struct world_request *request)
{
    if (request->body && js_drop_nulls(js_copy(request->body)))
        fail_msg("null in %s", js_dump(request->body));
}

static inline void begin(uint64_t seed, const char *defaults, const char *allowed)
{
    policy = (struct policy){J("%s", defaults), allowed};
    world_begin(seed, start);
    world.hook = refuse_null;
}

static inline json_t *cluster(void)
{
    return world_get(TENANT, &RES_VIRTUAL_CLUSTERS, VC);
}

static inline const char *home(void)
{
    return js_str(cluster(), "status.clusterNamespace");
}

static inline json_t *own(const struct resource *resource)
{
    return world_get(TENANT, resource, key_join(home(), OWN_NAME));
}

static inline json_t *pod_template(void)
{
    return js_get(own(&RES_STATEFUL_SETS), "spec.template");
}

static inline const char *sublet_image(void)
{
    return js_str(json_array_get(js_get(pod_template(), "spec.initContainers"), 0), "image");
}

static inline void put_named(const char *name, const char *spec)
{
    json_t *whole = js_merge_patch(J("{'clusterVersionName':'1.33'}"), J("%s", spec));

    world_put(TENANT, &RES_VIRTUAL_CLUSTERS,
              J("{'metadata':{'namespace':'team','name':'%s'},'spec':%s}", name, js_dump(whole)));
    world_settle();
}

static inline void put(const char *spec)
{
    put_named("blue", spec);
}

static inline void change(const char *spec)
{
    world_patch(TENANT, &RES_VIRTUAL_CLUSTERS, VC, J("{'spec':%s}", spec));
    world_settle();
}

static inline void delete_cluster(void)
{
    world_delete(TENANT, &RES_VIRTUAL_CLUSTERS, VC, 0);
    world_settle();
}

static inline void become_ready(void)
{
    const json_t *set = own(&RES_STATEFUL_SETS);

    world_patch(TENANT, &RES_STATEFUL_SETS, obj_key(set),
                J("{'status':{'observedGeneration':%d,'readyReplicas':1,'updatedReplicas':1}}",
                  (int)js_int(set, "metadata.generation")));
    world_settle();
}

static inline void expect_state(const char *name, const char *want)
{
    const json_t *status = js_get(cluster(), "status");

    expect_contains(name,
                    scratch_printf("%s %s: %s", js_str(status, "phase"), js_str(status, "reason"),
                                   js_str(status, "message")),
                    want);
}

static inline size_t count(const struct resource *resource)
{
    return json_array_size(world_list(TENANT, resource));
}

static inline void put_workload(const struct resource *resource, const char *namespace)
{
    world_put(TENANT, resource,
              J("{'metadata':{'namespace':'%s','name':'w','labels':{'" LABEL_TENANT
                "':'blue','" LABEL_NAMESPACE "':'default'}}}",
                namespace));
}

static inline void put_tenant(const char *name, const char *given)
{
    JS_EACH (object, objects_make(name, name, settings_complete(J("%s", given))))
        world_put(TENANT, objects_resource(object), object);
}
