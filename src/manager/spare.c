#include "manager/spare.h"

#include "base/digest.h"
#include "manager/api.h"
#include "manager/templates.h"
#include "spec/settings.h"

/* On a spare: a digest of what its tenant is made from. */
#define ANNOTATION_MADE_FROM NAMES_DOMAIN "/made-from"
/* Never, but 0 would ask for another pod. */
#define STAYS_AWAKE "87600h"

enum {
    DIGITS = 16
};

bool spare_is_one(const struct policy *policy, const json_t *cluster)
{
    return obj_label(cluster, LABEL_POOL) && text_eq(obj_namespace(cluster), policy->namespace);
}

json_t *spare_new(const struct policy *policy, const char *template)
{
    const json_t *settings = settings_complete(templates_policy(policy, template)->defaults);
    json_t *spare = obj_new(&RES_VIRTUAL_CLUSTERS, policy->namespace, "");

    js_del(spare, "metadata.name");
    js_set_str(spare, "metadata.generateName", scratch_printf("%s-", template));
    obj_set_label(spare, LABEL_POOL, template);
    obj_set_annotation(
        spare, ANNOTATION_MADE_FROM,
        digest_text(DIGITS, js_dump(settings), js_dump(policy->namespace_labels), NULL));
    obj_set_finalizer(spare, API_FINALIZER, true);
    js_set_str(spare, "spec.template", template);
    return spare;
}

/* An edit that was taken back may have published its credentials. */
bool spare_is_like(const json_t *spare, const json_t *model)
{
    return !obj_deleting(spare) && js_int(spare, "metadata.generation") <= 1 &&
           json_equal(js_get(spare, "spec"), js_get(model, "spec")) &&
           text_eq(obj_annotation(spare, ANNOTATION_MADE_FROM),
                   obj_annotation(model, ANNOTATION_MADE_FROM));
}

static void index_by_pool(const json_t *cluster, json_t *values)
{
    if (obj_label(cluster, LABEL_POOL))
        js_add_str(values, key_join(obj_namespace(cluster), obj_label(cluster, LABEL_POOL)));
}

json_t *spare_of_pool(const struct caches *caches, const char *template)
{
    return cache_index_list(cache_index(caches->clusters, index_by_pool),
                            key_join(caches->policy->namespace, template));
}

/* A wake would take half as long as a new tenant. */
void spare_hold_back(json_t *settings)
{
    if (config_duration(settings, "sleepAfter"))
        js_set_str(settings, "sleepAfter", STAYS_AWAKE);
    js_set_str(settings, "ttl", "0");
    js_set_str(settings, "deletionPolicy", "Delete");
    js_set(settings, "publish.secrets", json_array());
    js_del_fields(settings, "config.backup config.hibernation");
}

const char *spare_tenant_name(const struct caches *caches, const json_t *cluster,
                              const char *namespace)
{
    const json_t *home = cache_get(caches->namespaces, namespace);
    const char *spare = obj_annotation(home, ANNOTATION_POOLED_AS);

    return spare && caches_is_marked(home, obj_key(cluster)) ? key_name(spare) : obj_name(cluster);
}
