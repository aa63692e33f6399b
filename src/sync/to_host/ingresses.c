/* Ingresses, for the host's controllers to serve. */
#include "model/hostnames.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/issued_secrets.h"
#include "sync/kinds.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/generic.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/service/load_balancer.h"

#define OLD_CLASS_KEY "kubernetes.io/ingress.class"
#define TLS_SECRETS "spec.tls[].secretName"

static const char *const names[] = {
    "spec.defaultBackend.service.name",
    "spec.defaultBackend.resource.name",
    "spec.rules[].http.paths[].backend.service.name",
    "spec.rules[].http.paths[].backend.resource.name",
    TLS_SECRETS,
};

static const char *class_name(const json_t *ingress)
{
    const char *name = js_str(ingress, "spec.ingressClassName");

    return *name ? name : obj_annotation(ingress, OLD_CLASS_KEY);
}

static const json_t *class_of(const struct translation *translation)
{
    const char *name = class_name(translation->original);

    return name ? classes_get(translation->syncer, &RES_INGRESS_CLASSES, name) : NULL;
}

static void translate(struct translation *translation)
{
    const char *old_style = obj_annotation(translation->original, OLD_CLASS_KEY);

    translation->stays = classes_is_tenants(class_of(translation));
    if (old_style)
        translation_check_class(translation, "metadata.annotations[" OLD_CLASS_KEY "]", old_style,
                                "ingressClasses");
    translation_check_class(translation, "spec.ingressClassName", class_name(translation->original),
                            "ingressClasses");
    translation_check_hostnames(translation, hostnames_of_ingress(translation->original));
    obj_set_annotation(translation->copy, OLD_CLASS_KEY, old_style);
    for (size_t i = 0; i < COUNT(names); i++)
        translation_rename(translation, names[i]);
}

static void reflect(struct plan *plan, const struct to_host *to_host,
                    const struct translation *translation)
{
    load_balancer_plan_status(plan, to_host->pair.tenant, translation->original,
                              translation->stored, (struct action_options){.owned = "status"});
}

static void index_references(const void *to_host UNUSED, const json_t *ingress, json_t *values)
{
    JS_EACH (name, js_select(ingress, TLS_SECRETS))
        if (*js_str(name, ""))
            json_array_append(values,
                              js_string(references_key(
                                  "Secret", key_join(obj_namespace(ingress), js_str(name, "")))));
    annotations_index_references(ingress, values);
}

static void on_class(struct reconciler *reconciler, void *context, struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler, cache_keys(((struct to_host *)context)->pair.tenant, NULL));
}

static const json_t *certificate_paths(const struct syncer *syncer)
{
    SCRATCH_IN(executor_arena(syncer->executor));

    return json_pack("[s]", TLS_SECRETS);
}

void ingresses_start(struct syncer *syncer)
{
    struct to_host *to_host = to_host_start(
        syncer, (struct to_host_kind){&RES_INGRESSES, translate, reflect, .hook = "ingresses"});

    classes_start(syncer, &RES_INGRESS_CLASSES);
    reconciler_watch(to_host->reconciler, cluster_cache(syncer->tenant, &RES_INGRESS_CLASSES),
                     on_class);
    to_host_add_references(to_host, index_references);
    if (js_find(js_get(syncer->config, "annotations.presets"), "", "cert-manager"))
        issued_secrets_add(to_host, certificate_paths(syncer));
}
