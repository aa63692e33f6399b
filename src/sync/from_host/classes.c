#include "sync/from_host/classes.h"

#include "base/buf.h"
#include "contract/own_objects.h"
#include "model/binding.h"
#include "sync/from_host/mirror.h"

const struct resource RES_INGRESS_CLASSES = {"networking.k8s.io/v1", "IngressClass",
                                             "ingressclasses", false};

static const struct class_kind {
    const struct resource *resource;
    const char *list; /* its key under `classes` and under `isolation` */
    const char *default_mark, *fixed;
    const char *fields_at; /* where an entry of --config has its fields in the object */
    const char *policy;    /* the path to Delete or Retain */
} class_kinds[] = {
    {&RES_STORAGE_CLASSES, "storageClasses", DEFAULT_STORAGE_CLASS,
     "provisioner parameters reclaimPolicy volumeBindingMode", .policy = "reclaimPolicy"},
    {&RES_INGRESS_CLASSES, "ingressClasses", "ingressclass.kubernetes.io/is-default-class",
     "spec.controller", "spec"},
    {&RES_SNAPSHOT_CLASSES, "snapshotClasses", DEFAULT_SNAPSHOT_CLASS, .policy = "deletionPolicy"},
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

/* Of an annotation that holds names, separated by spaces. */
static const char *record_key(const struct resource *resource)
{
    return scratch_printf(NAMES_DOMAIN "/retaining-%s", resource->plural);
}

bool classes_retains(const struct syncer *syncer, const struct resource *resource, const char *name)
{
    const json_t *class = classes_on_host(syncer, resource, name);

    if (class || cache_state(cluster_cache(syncer->host, resource)) != CACHE_UNAVAILABLE)
        return js_is(class, kind_of(resource)->policy, "Retain");

    const json_t *own =
        cache_get_fields(cluster_cache(syncer->host, &RES_CONFIG_MAPS),
                         key_join(syncer->host->namespace, OWN_NAME), "metadata.annotations");
    const char *names = obj_annotation(own, record_key(resource));
    return names && text_among(name, names);
}

void classes_record(json_t *config_map, const json_t *stored, const struct resource *resource,
                    const json_t *classes)
{
    const char *key = record_key(resource);
    AUTO_BUF struct buf names = {0};

    JS_EACH (class, classes)
        if (js_is(class, kind_of(resource)->policy, "Retain"))
            buf_printf(&names, "%s%s", names.len ? " " : "", obj_name(class));
    if (!classes)
        obj_set_annotation(config_map, key, obj_annotation(stored, key));
    else if (names.len)
        obj_set_annotation(config_map, key, buf_scratch(&names));
}

bool classes_is_tenants(const json_t *class)
{
    return class && !from_host_source(class, FROM_HOST_MIRROR);
}
