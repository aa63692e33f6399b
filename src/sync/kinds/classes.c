#include "sync/kinds/classes.h"

#include "sync/kinds/mirror.h"

const struct resource RES_INGRESS_CLASSES = {"networking.k8s.io/v1", "IngressClass",
                                             "ingressclasses", false};

static const struct class_kind {
    const struct resource *resource;
    const char *list; /* its key under `classes` and under `isolation` */
    const char *default_mark, *fixed;
    const char *fields_at; /* where an entry of --config has its fields in the object */
} class_kinds[] = {
    {&RES_STORAGE_CLASSES, "storageClasses", "storageclass.kubernetes.io/is-default-class",
     "provisioner parameters reclaimPolicy volumeBindingMode"},
    {&RES_INGRESS_CLASSES, "ingressClasses", "ingressclass.kubernetes.io/is-default-class",
     "spec.controller", "spec"},
    {&RES_SNAPSHOT_CLASSES, "snapshotClasses", "snapshot.storage.kubernetes.io/is-default-class"},
};

static json_t *describe(const struct class_kind *kind, const json_t *entry)
{
    json_t *class = obj_new(kind->resource, NULL, js_str(entry, "name"));
    json_t *fields = js_copy(entry);

    js_del_fields(fields, "name default");
    json_object_update(kind->fields_at ? js_ensure(class, kind->fields_at) : class, fields);
    if (js_bool(entry, "default"))
        obj_set_annotation(class, kind->default_mark, "true");
    return class;
}

static const struct class_kind *kind_of(const struct resource *resource)
{
    const struct class_kind *kind = class_kinds;

    while (kind->resource != resource)
        kind++;
    return kind;
}

void classes_start(struct syncer *syncer, const struct resource *resource)
{
    const struct class_kind *kind = kind_of(resource);
    json_t *described;

    {
        SCRATCH_IN(executor_arena(syncer->executor));

        described = json_array();
        JS_EACH (entry, js_get(js_get(syncer->config, "classes"), kind->list))
            json_array_append(described, describe(kind, entry));
    }
    mirror_add(
        mirror_start(syncer, (struct mirror_kind){resource, kind->fixed}),
        (struct mirror_source){.only = js_get(js_get(syncer->config, "isolation"), kind->list),
                               .fallback = described});
}

json_t *classes_get(const struct syncer *syncer, const struct resource *resource, const char *name)
{
    const struct cache *cache = cluster_find_cache(syncer->tenant, resource);

    return cache ? cache_get(cache, name) : NULL;
}

json_t *classes_on_host(const struct syncer *syncer, const struct resource *resource,
                        const char *name)
{
    const struct cache *cache = cluster_cache(syncer->host, resource);
    const struct class_kind *kind = kind_of(resource);
    const json_t *entry =
        js_find(js_get(js_get(syncer->config, "classes"), kind->list), "name", name);

    if (cache_state(cache) != CACHE_UNAVAILABLE)
        return cache_get(cache, name);
    return entry ? describe(kind, entry) : NULL;
}

bool classes_is_tenants(const json_t *class)
{
    return class && !shown_source(class, SHOWN_MIRROR);
}
