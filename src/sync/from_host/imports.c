/* The host's Services, Secrets and ConfigMaps that --config shows in the tenant. A Service that is
 * headless has no address for the host's network to deliver to, so its EndpointSlices are shown
 * too, and DNS answers from them. */
#include "base/log.h"
#include "model/endpoint_labels.h"
#include "sync/from_host/mirror.h"
#include "sync/kinds.h"

#include <string.h>

struct import {
    struct import *next;
    const struct import_endpoints *owner;
    struct mirror_source is;
    struct cache *service;
    struct cache *slices; /* NULL until the Service is seen to be headless: it needs more rights */
};

struct import_endpoints {
    const struct syncer *syncer;
    struct from_host_target target;
    struct cache *tenant_services;
    struct reconciler *reconciler;
    struct import *imports;
};

static const char *service_key(const struct import *import)
{
    return key_join(import->is.to_namespace, import->is.to_name);
}

/* The host slice's name follows. No Service has a dot in its name. */
static const char *key_prefix(const struct import *import)
{
    return scratch_printf("%s.", service_key(import));
}

static bool is_headless(const struct import *import)
{
    return js_is(cache_get(import->service, key_join(import->is.namespace, import->is.name)),
                 "spec.clusterIP", "None");
}

/* The host's pods and nodes stay unnamed. */
static json_t *slice_to_tenant(const struct import_endpoints *self, const struct import *import,
                               const char *key, const json_t *slice)
{
    json_t *shown = from_host_new(&self->target, key, obj_key(slice));

    obj_set_label(shown, LABEL_SERVICE_NAME, import->is.to_name);
    obj_set_label(shown, LABEL_SLICE_MANAGER, NAMES_DOMAIN);
    js_copy_fields(shown, slice, "addressType ports");
    JS_EACH (endpoint, js_get(slice, "endpoints")) {
        json_t *kept = json_object();

        js_copy_fields(kept, endpoint, "addresses conditions hostname");
        js_append(shown, "endpoints", kept);
    }
    return js_len(shown, "endpoints") ? shown : NULL;
}

static void plan_slice(struct plan *plan, void *context, const char *key)
{
    const struct import_endpoints *self = context;
    const struct import *import = self->imports;
    json_t *wanted = NULL;

    while (import && !text_starts(key, key_prefix(import)))
        import = import->next;
    if (import && (cache_state(import->service) != CACHE_SYNCED ||
                   (is_headless(import) && cache_state(import->slices) != CACHE_SYNCED)))
        return;
    if (import && is_headless(import) &&
        from_host_source(cache_get(self->tenant_services, service_key(import)), FROM_HOST_MIRROR)) {
        const char *host_key = key_join(import->is.namespace, key + strlen(key_prefix(import)));
        const json_t *slice = cache_get(import->slices, host_key);

        wanted = slice ? slice_to_tenant(self, import, key, slice) : NULL;
    }
    from_host_plan(plan, self->syncer, &self->target, key, wanted);
}

static void enqueue_import(const struct import_endpoints *self, const struct import *import)
{
    JS_EACH (key, import->slices ? cache_keys(import->slices, NULL) : NULL)
        reconciler_enqueue(self->reconciler,
                           scratch_printf("%s%s", key_prefix(import), key_name(js_str(key, ""))));
    JS_EACH (key, cache_keys(self->target.cache, import->is.to_namespace))
        if (text_starts(js_str(key, ""), key_prefix(import)))
            reconciler_enqueue(self->reconciler, js_str(key, ""));
}

static void on_slices_state(void *arg)
{
    SCRATCH;
    const struct import *import = arg;

    if (cache_state(import->slices) == CACHE_UNAVAILABLE)
        log_warn("the host's Service %s is headless, and leads nowhere until sublet may get, list "
                 "and watch the endpointslices of its namespace",
                 key_join(import->is.namespace, import->is.name));
    enqueue_import(import->owner, import);
}

static trigger_fn on_change;

static void watch_slices(const struct import_endpoints *self, struct import *import)
{
    struct cache_options options = {.namespace = import->is.namespace,
                                    .label_selector =
                                        scratch_printf(LABEL_SERVICE_NAME "=%s", import->is.name)};

    import->slices = cluster_cache_with(self->syncer->host, &RES_ENDPOINT_SLICES, options);
    reconciler_follow(self->reconciler, import->slices, on_change);
    cache_subscribe(import->slices, (struct cache_listener){NULL, on_slices_state, import});
}

/* Of a Service on either side, or of the host's slices. */
static void on_change(struct reconciler *reconciler UNUSED, void *context,
                      struct cache_event *event)
{
    const struct import_endpoints *self = context;

    for (struct import *import = self->imports; import; import = import->next) {
        if (event->cache == import->service && !import->slices &&
            text_eq(scan_str(event->after, "spec.clusterIP"), "None"))
            watch_slices(self, import);
        if (event->cache == import->service || event->cache == import->slices ||
            (event->cache == self->tenant_services && text_eq(event->key, service_key(import))))
            enqueue_import(self, import);
    }
}

static void on_tenant_slice(struct reconciler *reconciler, void *context UNUSED,
                            struct cache_event *event)
{
    if (from_host_in_event(event))
        reconciler_enqueue(reconciler, event->key);
}

/* `on_host` is the cache that holds that Service. */
static void add_service(struct import_endpoints *self, struct mirror_source service,
                        struct cache *on_host)
{
    struct import *import = executor_alloc(self->syncer->executor, sizeof *import);

    *import = (struct import){self->imports, self, service, on_host};
    self->imports = import;
    reconciler_watch_optional(self->reconciler, on_host, on_change);
}

static void stop(void *arg)
{
    const struct import_endpoints *self = arg;

    for (const struct import *import = self->imports; import; import = import->next)
        if (import->slices)
            cache_unsubscribe(import->slices, import);
}

/* With no Service added it only removes what an earlier configuration showed. */
static struct import_endpoints *start_endpoints(struct syncer *syncer)
{
    struct import_endpoints *self = executor_alloc(syncer->executor, sizeof *self);

    *self = (struct import_endpoints){
        syncer,
        {cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES), FROM_HOST_ENDPOINTS, "addressType"},
        cluster_cache(syncer->tenant, &RES_SERVICES),
        reconciler_new(syncer->executor, "sublet/imported-endpoints", plan_slice, self),
    };
    reconciler_watch(self->reconciler, self->target.cache, on_tenant_slice);
    reconciler_watch(self->reconciler, self->tenant_services, on_change);
    reconciler_needs(self->reconciler, syncer->namespaces);
    executor_on_free(syncer->executor, stop, self);
    return self;
}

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
    struct import_endpoints *endpoints = start_endpoints(syncer);

    for (size_t i = 0; i < COUNT(imports); i++) {
        struct mirror *mirror = mirror_start(syncer, imports[i].kind);

        JS_EACH (entry, js_get(syncer->config, imports[i].list)) {
            struct mirror_source source = source_of(syncer, entry);
            struct cache *on_host = mirror_add(mirror, source);

            if (imports[i].kind.resource == &RES_SERVICES)
                add_service(endpoints, source, on_host);
        }
    }
}
