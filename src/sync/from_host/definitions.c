#include "sync/from_host/definitions.h"

#include "reconcile/crd.h"
#include "sync/copy.h"
#include "sync/from_host/object.h"

#include <inttypes.h>

#define ROLE "definition"
#define APPROVAL "api-approved.kubernetes.io"

/* Definitions are large, so only their metadata is cached. */
struct follower {
    const struct syncer *syncer;
    struct definition is;
    const char *name, *group, *versions;
    struct from_host_target target;
    struct cache *on_host;
    struct reconciler *reconciler;
};

static const char *source_of(const struct follower *follower, const json_t *host_definition)
{
    return scratch_printf("%s %s %" PRId64, follower->versions, obj_uid(host_definition),
                          js_int(host_definition, "metadata.generation"));
}

static void plan_wanted(struct plan *plan, const struct follower *follower, json_t *wanted)
{
    struct cache *cache = follower->target.cache;
    const json_t *current = cache_get(cache, follower->name);
    json_t *merged = js_pick(current, COPY_METADATA);

    copy_merge_metadata(merged, wanted);
    js_copy_fields(wanted, merged, COPY_METADATA);
    crd_install(plan, cache, current, wanted, .shared = true);
}

/* Only the version that is synced: the host's conversion webhook is not the tenant's to call. */
static json_t *versions_of(const struct follower *follower, const json_t *definition)
{
    json_t *all = js_get(definition, "spec.versions");
    json_t *version = js_find(all, "name", follower->versions);

    if (follower->is.versions || !version)
        return follower->is.versions ? all : NULL;
    js_set(version, "storage", json_true());
    return json_pack("[o]", version);
}

static void on_host_definition(struct plan *plan, void *arg, json_t *definition)
{
    const struct follower *follower = arg;
    json_t *wanted =
        from_host_new(&follower->target, follower->name, source_of(follower, definition));
    json_t *versions = versions_of(follower, definition);

    if (!versions) {
        plan_refuse(plan, scratch_printf("the host's %s has no version %s", follower->name,
                                         follower->versions));
        return;
    }
    js_copy_fields(wanted, definition, "spec.group spec.names spec.scope");
    js_set(wanted, "spec.versions", versions);
    obj_set_annotation(wanted, APPROVAL, obj_annotation(definition, APPROVAL));
    plan_wanted(plan, follower, wanted);
}

static json_t *without_schema(const struct follower *follower)
{
    const struct resource *resource = follower->is.resource;
    json_t *wanted = from_host_new(&follower->target, follower->name, "--config");
    json_t *versions = json_array();
    const char *names = follower->versions;

    for (const char *name; (name = text_next(&names, ' '));) {
        json_t *version =
            json_pack("{ss sb sb s{s{ss sb}}}", "name", name, "served", true, "storage",
                      !json_array_size(versions), "schema", "openAPIV3Schema", "type", "object",
                      "x-kubernetes-preserve-unknown-fields", true);

        if (follower->is.has_status)
            js_ensure(version, "subresources.status");
        json_array_append(versions, version);
    }
    js_set(wanted, "spec",
           json_pack("{ss ss s{ss ss} so}", "group", follower->group, "scope",
                     resource->namespaced ? "Namespaced" : "Cluster", "names", "kind",
                     resource->kind, "plural", resource->plural, "versions", versions));
    obj_set_annotation(wanted, APPROVAL, "unapproved, stands in for the host's definition");
    return wanted;
}

static bool is_on_host(const struct definition *definition)
{
    return cache_state(definition->evidence) == CACHE_SYNCED ||
           (definition->older && cache_state(definition->older) == CACHE_SYNCED);
}

static void plan_definition(struct plan *plan, void *context, const char *name)
{
    const struct follower *follower = context;
    const json_t *current = cache_get(follower->target.cache, name);
    const json_t *hosts = cache_get(follower->on_host, name);
    const char *source = from_host_source(current, ROLE);

    if (!follower->is.copied || obj_deleting(current) || (current && !source))
        return;
    if (cache_state(follower->on_host) == CACHE_UNAVAILABLE) {
        if (!current && is_on_host(&follower->is))
            plan_wanted(plan, follower, without_schema(follower));
    } else if (hosts && !text_eq(source, source_of(follower, hosts))) {
        plan_request(plan, follower->syncer->host, "GET",
                     resource_path(&RES_CRDS, NULL, name, NULL), NULL, .then = on_host_definition,
                     .arg = context);
    }
}

static void on_definition(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct follower *follower = context;

    if (!text_eq(event->key, follower->name))
        return;
    cluster_retry(cache_cluster(event->cache), follower->is.resource);
    if (follower->is.older)
        cluster_retry(cache_cluster(event->cache), cache_resource(follower->is.older));
    reconciler_enqueue(reconciler, follower->name);
}

static void on_evidence(void *arg)
{
    const struct follower *follower = arg;

    reconciler_enqueue(follower->reconciler, follower->name);
}

static void stop(void *arg)
{
    const struct follower *follower = arg;

    cache_unsubscribe(follower->is.evidence, follower);
    if (follower->is.older)
        cache_unsubscribe(follower->is.older, follower);
}

static void choose_names(struct follower *follower)
{
    SCRATCH_IN(executor_arena(follower->syncer->executor));
    const char *api_version = follower->is.resource->api_version;

    follower->versions = follower->is.versions ? follower->is.versions : key_name(api_version);
    follower->group = key_namespace(api_version);
    follower->name = crd_name(follower->is.resource);
}

void definition_start(struct syncer *syncer, struct definition definition)
{
    struct follower *follower = executor_alloc(syncer->executor, sizeof *follower);

    *follower = (struct follower){syncer, definition};
    choose_names(follower);

    struct cache_options options = {.metadata_only = true, .name = follower->name};
    follower->target =
        (struct from_host_target){cluster_cache_with(syncer->tenant, &RES_CRDS, options), ROLE};
    follower->on_host = cluster_cache_with(syncer->host, &RES_CRDS, options);
    follower->reconciler =
        reconciler_new(syncer->executor, "sublet/definitions", plan_definition, follower);
    reconciler_watch(follower->reconciler, follower->target.cache, on_definition);
    reconciler_watch_optional(follower->reconciler, follower->on_host, on_definition);
    reconciler_enqueue(follower->reconciler, follower->name);
    cache_subscribe(definition.evidence, (struct cache_listener){NULL, on_evidence, follower});
    if (definition.older)
        cache_subscribe(definition.older, (struct cache_listener){NULL, on_evidence, follower});
    executor_on_free(syncer->executor, stop, follower);
}
