#include "sync/from_host/import_endpoints.h"

#include "base/log.h"
#include "model/endpoint_labels.h"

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

static void enqueue_slice(const struct import_endpoints *self, const struct import *import,
                          const char *host_key)
{
    reconciler_enqueue(self->reconciler,
                       scratch_printf("%s%s", key_prefix(import), key_name(host_key)));
}

static void enqueue_import(const struct import_endpoints *self, const struct import *import)
{
    JS_EACH (key, import->slices ? cache_keys(import->slices, NULL) : NULL)
        enqueue_slice(self, import, js_str(key, ""));
    JS_EACH (key, cache_keys(self->target.cache, import->is.to_namespace))
        if (text_starts(js_str(key, ""), key_prefix(import)))
            reconciler_enqueue(self->reconciler, js_str(key, ""));
}

static void on_host_slice(struct reconciler *reconciler UNUSED, void *context,
                          struct cache_event *event)
{
    const struct import_endpoints *self = context;

    for (const struct import *import = self->imports; import; import = import->next)
        if (import->slices == event->cache)
            enqueue_slice(self, import, event->key);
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

static void watch_slices(const struct import_endpoints *self, struct import *import)
{
    struct cache_options options = {.namespace = import->is.namespace,
                                    .label_selector =
                                        scratch_printf(LABEL_SERVICE_NAME "=%s", import->is.name)};

    import->slices = cluster_cache_with(self->syncer->host, &RES_ENDPOINT_SLICES, options);
    reconciler_follow(self->reconciler, import->slices, on_host_slice);
    cache_subscribe(import->slices, (struct cache_listener){NULL, on_slices_state, import});
}

static void on_host_service(struct reconciler *reconciler UNUSED, void *context,
                            struct cache_event *event)
{
    const struct import_endpoints *self = context;

    for (struct import *import = self->imports; import; import = import->next) {
        if (import->service != event->cache)
            continue;
        if (!import->slices && text_eq(scan_str(event->after, "spec.clusterIP"), "None"))
            watch_slices(self, import);
        enqueue_import(self, import);
    }
}

static void on_tenant_service(struct reconciler *reconciler UNUSED, void *context,
                              struct cache_event *event)
{
    const struct import_endpoints *self = context;

    for (const struct import *import = self->imports; import; import = import->next)
        if (text_eq(event->key, service_key(import)))
            enqueue_import(self, import);
}

static void on_tenant_slice(struct reconciler *reconciler, void *context UNUSED,
                            struct cache_event *event)
{
    if (from_host_in_event(event))
        reconciler_enqueue(reconciler, event->key);
}

void import_endpoints_add(struct import_endpoints *self, struct mirror_source service,
                          struct cache *on_host)
{
    struct import *import = executor_alloc(self->syncer->executor, sizeof *import);

    *import = (struct import){self->imports, self, service, on_host};
    self->imports = import;
    reconciler_watch_optional(self->reconciler, on_host, on_host_service);
}

static void stop(void *arg)
{
    const struct import_endpoints *self = arg;

    for (const struct import *import = self->imports; import; import = import->next)
        if (import->slices)
            cache_unsubscribe(import->slices, import);
}

struct import_endpoints *import_endpoints_start(struct syncer *syncer)
{
    struct import_endpoints *self = executor_alloc(syncer->executor, sizeof *self);

    *self = (struct import_endpoints){
        syncer,
        {cluster_cache(syncer->tenant, &RES_ENDPOINT_SLICES), FROM_HOST_ENDPOINTS, "addressType"},
        cluster_cache(syncer->tenant, &RES_SERVICES),
        reconciler_new(syncer->executor, "sublet/imported-endpoints", plan_slice, self),
    };
    reconciler_watch(self->reconciler, self->target.cache, on_tenant_slice);
    reconciler_watch(self->reconciler, self->tenant_services, on_tenant_service);
    reconciler_needs(self->reconciler, syncer->namespaces);
    executor_on_free(syncer->executor, stop, self);
    return self;
}
