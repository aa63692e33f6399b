/* The host's Services, Secrets and ConfigMaps that --config shows in the tenant. */
#include "sync/from_host/import_endpoints.h"
#include "sync/kinds.h"

/* The address is the host's, whose network delivers to it. Nothing else of a Service applies. */
static void adapt_service(json_t *shown)
{
    json_t *spec = json_object();

    js_copy_fields(spec, js_get(shown, "spec"), "clusterIP externalName ports");
    js_set_str(spec, "type", js_get(spec, "externalName") ? "ExternalName" : "ClusterIP");
    JS_EACH (port, js_get(spec, "ports"))
        js_del(port, "nodePort");
    js_set(shown, "spec", spec);
    js_del(shown, "status");
}

static const struct {
    const char *list;
    struct mirror_kind kind;
} imports[] = {
    {"fromHost.configMaps", {&RES_CONFIG_MAPS}},
    {"fromHost.secrets", {&RES_SECRETS, "type"}},
    {"fromHost.services", {&RES_SERVICES, "spec.clusterIP", true, adapt_service}},
};

bool imports_has_service(const struct syncer *syncer, const json_t *service)
{
    return from_host_source(service, FROM_HOST_MIRROR) &&
           js_find(js_get(syncer->config, "fromHost.services"), "to", obj_key(service));
}

static struct mirror_source source_of(const struct syncer *syncer, const json_t *entry)
{
    SCRATCH_IN(executor_arena(syncer->executor));
    const char *from = js_str(entry, "from"), *to = js_str(entry, "to");
    const char *namespace = key_namespace(from);

    return (struct mirror_source){*namespace ? namespace : syncer->host->namespace, key_name(from),
                                  key_namespace(to), key_name(to)};
}

void imports_start(struct syncer *syncer)
{
    struct import_endpoints *endpoints = import_endpoints_start(syncer);

    for (size_t i = 0; i < COUNT(imports); i++) {
        struct mirror *mirror = mirror_start(syncer, imports[i].kind);

        JS_EACH (entry, js_get(syncer->config, imports[i].list)) {
            struct mirror_source source = source_of(syncer, entry);
            struct cache *on_host = mirror_add(mirror, source);

            if (imports[i].kind.resource == &RES_SERVICES)
                import_endpoints_add(endpoints, source, on_host);
        }
    }
}
