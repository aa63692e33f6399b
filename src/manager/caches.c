#include "manager/caches.h"

#include "contract/gateway_api.h"
#include "manager/api.h"
#include "spec/objects.h"

static void index_by_mark(const json_t *object, json_t *values)
{
    js_add_str(values, obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER));
}

struct cache *caches_cache(const struct caches *caches, const struct resource *resource)
{
    struct cache *const others[] = {caches->namespaces, caches->pods, caches->storage_classes,
                                    caches->snapshot_classes};

    for (size_t i = 0; i < COUNT(others); i++)
        if (resource_equal(cache_resource(others[i]), resource))
            return others[i];
    if (!objects_has_kind(resource))
        return NULL;
    return cluster_cache_with(caches->host, resource,
                              (struct cache_options){.label_selector = OBJECTS_SELECTOR});
}

bool caches_is_optional(const struct resource *resource)
{
    return resource_equal(resource, &RES_SNAPSHOT_CLASSES) ||
           resource_equal(resource, &RES_TLS_ROUTES);
}

void caches_watch(struct reconciler *reconciler, const struct caches *caches,
                  const struct resource *resource, trigger_fn *trigger)
{
    (caches_is_optional(resource) ? reconciler_watch_optional : reconciler_watch)(
        reconciler, caches_cache(caches, resource), trigger);
}

json_t *caches_own(const struct caches *caches, const struct resource *resource,
                   const char *namespace)
{
    return cache_get(caches_cache(caches, resource), key_join(namespace, OWN_NAME));
}

json_t *caches_marked(struct cache *cache, const char *key)
{
    return cache_index_list(cache_index(cache, index_by_mark), key);
}

json_t *caches_objects(const struct caches *caches, const char *key)
{
    json_t *objects = json_array();

    for (const struct resource *const *kind = objects_kinds; *kind; kind++)
        json_array_extend(objects, caches_marked(caches_cache(caches, *kind), key));
    return objects;
}

bool caches_is_marked(const json_t *object, const char *key)
{
    return text_eq(obj_annotation(object, ANNOTATION_VIRTUAL_CLUSTER), key);
}
