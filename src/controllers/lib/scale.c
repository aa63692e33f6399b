#include "controllers/lib/scale.h"

#include "base/int.h"
#include "controllers/lib/controller_ref.h"
#include "kube/client.h"
#include "kube/selector.h"

#include <string.h>

static const struct resource *const built_in[] = {&RES_DEPLOYMENTS, &RES_REPLICA_SETS,
                                                  &RES_STATEFUL_SETS, &RES_REPLICATION_CONTROLLERS};

struct kind_search {
    const json_t *reference;
    scale_kind_fn *then;
    void *arg;
};

struct reading {
    struct cluster *cluster;
    const char *namespace, *name;
    scale_fn *then;
    void *arg;
    const struct resource *resource;
};

static const char *group_of(const char *api_version)
{
    return scratch_strndup(api_version, strchr(api_version, '/') ? strcspn(api_version, "/") : 0);
}

const char *scale_kind_id(const struct resource *resource)
{
    const char *group = group_of(resource->api_version);

    return scratch_printf("%s%s%s", resource->plural, *group ? "." : "", group);
}

void scale_watch(struct reconciler *reconciler, struct cluster *cluster, trigger_fn *trigger)
{
    for (size_t i = 0; i < COUNT(built_in); i++) {
        if (trigger)
            reconciler_watch(reconciler, cluster_cache(cluster, built_in[i]), trigger);
        else
            reconciler_needs(reconciler, cluster_cache(cluster, built_in[i]));
    }
}

struct cache *scale_cache(struct cluster *cluster, const json_t *reference)
{
    const char *group = group_of(js_str(reference, "apiVersion"));

    for (size_t i = 0; i < COUNT(built_in); i++)
        if (js_is(reference, "kind", built_in[i]->kind) &&
            text_eq(group, group_of(built_in[i]->api_version)))
            return cluster_cache(cluster, built_in[i]);
    return NULL;
}

static const char *no_such_kind(const json_t *reference)
{
    return scratch_printf("no matches for kind \"%s\" in group \"%s\"", js_str(reference, "kind"),
                          group_of(js_str(reference, "apiVersion")));
}

static void on_group(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct kind_search *search = arg;
    struct span resources = scan_get(reply->body, "resources");

    for (struct span item = {0}; kube_ok(reply) && scan_next_item(resources, &item);) {
        if (!js_is(search->reference, "kind", scan_str(item, "kind")) ||
            strchr(scan_str(item, "name"), '/'))
            continue;

        search->then(plan, search->arg,
                     SCRATCH_NEW(struct resource, js_str(search->reference, "apiVersion"),
                                 js_str(search->reference, "kind"), scan_str(item, "name"),
                                 scan_bool(item, "namespaced")),
                     NULL, false);
        return;
    }
    if (kube_ok(reply) || reply->status == 404)
        search->then(plan, search->arg, NULL, no_such_kind(search->reference), false);
    else
        search->then(plan, search->arg, NULL, scratch_strdup(reply->message), true);
}

/* sublet's rights are wider than those of whoever wrote the reference, so it must not be able to
 * lead to another path. */
static bool is_segment(const char *text)
{
    return *text && !strchr(text, '/') && !text_among(text, ". ..");
}

void scale_find_kind(struct plan *plan, struct cluster *cluster, const json_t *reference,
                     scale_kind_fn *then, void *arg)
{
    const char *api_version = js_str(reference, "apiVersion"), *slash = strchr(api_version, '/');
    struct kind_search *search = SCRATCH_NEW(struct kind_search, reference, then, arg);

    if (!is_segment(js_str(reference, "name")))
        then(plan, arg, NULL, scratch_printf("invalid name \"%s\"", js_str(reference, "name")),
             false);
    else if (slash ? !is_segment(group_of(api_version)) || !is_segment(slash + 1)
                   : *api_version && !is_segment(api_version))
        then(plan, arg, NULL, scratch_printf("invalid API version \"%s\"", api_version), false);
    else
        plan_request(plan, cluster, "GET", resource_group_path(*api_version ? api_version : "v1"),
                     NULL, .answered = on_group, .arg = search);
}

static const char *scale_path(const struct reading *reading)
{
    return resource_path(reading->resource, reading->namespace, reading->name, "scale");
}

static void fail(struct plan *plan, const struct reading *reading, struct scale failure)
{
    reading->then(plan, reading->arg, &failure);
}

/* An aggregated API can answer with any number. */
static int64_t replicas_at(const json_t *object, const char *path)
{
    return int_min(int_max(js_int(object, path), 0), INT32_MAX);
}

static void deliver(struct plan *plan, const struct reading *reading, const json_t *object,
                    const char *selector)
{
    reading->then(plan, reading->arg,
                  &(struct scale){
                      .path = scale_path(reading),
                      .uid = obj_uid(object),
                      .version = js_str(object, "metadata.resourceVersion"),
                      .replicas = replicas_at(object, "spec.replicas"),
                      .current_replicas = replicas_at(object, "status.replicas"),
                      .selector_text = selector,
                      .selector = *selector ? selector_parse(selector) : NULL,
                  });
}

static void on_scale(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct reading *reading = arg;
    const json_t *scale = scan_tree(reply->body, "");
    bool names_object = js_is(scale, "details.name", reading->name);
    const char *error = kube_ok(reply) ? "the reply is no Scale" : scratch_strdup(reply->message);

    if (reply->status == 404 && !names_object)
        error = scratch_printf("%s does not implement the scale subresource",
                               scale_kind_id(reading->resource));
    if (kube_ok(reply) && *obj_uid(scale))
        deliver(plan, reading, scale, js_str(scale, "status.selector"));
    else
        fail(plan, reading,
             (struct scale){error, .is_missing = reply->status == 404 && names_object,
                            .may_pass = reply->status != 404});
}

static void on_kind(struct plan *plan, void *arg, const struct resource *resource,
                    const char *error, bool may_pass)
{
    struct reading *reading = arg;

    reading->resource = resource;
    if (resource && !resource->namespaced)
        error = scratch_printf("%s is not namespaced", scale_kind_id(resource));
    if (error)
        fail(plan, reading, (struct scale){error, .may_pass = may_pass});
    else
        plan_request(plan, reading->cluster, "GET", scale_path(reading), NULL, .answered = on_scale,
                     .arg = reading);
}

void scale_read(struct plan *plan, struct cluster *cluster, const char *namespace,
                const json_t *reference, scale_fn *then, void *arg)
{
    const struct cache *cache = scale_cache(cluster, reference);
    struct reading *reading =
        SCRATCH_NEW(struct reading, cluster, namespace, js_str(reference, "name"), then, arg);

    if (!cache) {
        scale_find_kind(plan, cluster, reference, on_kind, reading);
        return;
    }

    const json_t *object = cache_get_fields(
        cache, key_join(namespace, reading->name),
        "metadata.uid metadata.resourceVersion spec.replicas spec.selector status.replicas");

    reading->resource = cache_resource(cache);
    if (object)
        deliver(plan, reading, object, selector_format(controller_ref_selector(object)));
    else
        fail(plan, reading,
             (struct scale){scratch_printf("%s \"%s\" not found", scale_kind_id(reading->resource),
                                           reading->name),
                            .is_missing = true});
}
