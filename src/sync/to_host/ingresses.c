/* Ingresses, for the host's controllers to serve. */
#include "model/hostnames.h"
#include "sync/from_host/classes.h"
#include "sync/from_host/issued_secrets.h"
#include "sync/kinds.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/mounted.h"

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

static const json_t *class_of(const struct passage *passage)
{
    const char *name = class_name(passage->original);

    return name ? classes_get(passage->syncer, &RES_INGRESS_CLASSES, name) : NULL;
}

static void translate(struct passage *passage)
{
    const char *old_style = obj_annotation(passage->original, OLD_CLASS_KEY);

    passage->stays = classes_is_tenants(class_of(passage));
    if (old_style)
        passage_check_class(passage, "metadata.annotations[" OLD_CLASS_KEY "]", old_style,
                            "ingressClasses");
    passage_check_class(passage, "spec.ingressClassName", class_name(passage->original),
                        "ingressClasses");
    passage_check_hostnames(passage, hostnames_of_ingress(passage->original));
    obj_set_annotation(passage->copy, OLD_CLASS_KEY, old_style);
    for (size_t i = 0; i < COUNT(names); i++)
        passage_rename(passage, names[i]);
}

static void reflect(struct plan *plan, const struct down *down, const struct passage *passage)
{
    /* With no class to say whose it is, a controller in the tenant may be the one that answers. */
    if (class_of(passage) || js_len(passage->stored, "status.loadBalancer.ingress"))
        plan_status(plan, down->pair.tenant, passage->original, passage->stored);
}

static void index_references(const void *down UNUSED, const json_t *ingress, json_t *values)
{
    JS_EACH (name, js_select(ingress, TLS_SECRETS))
        if (*js_str(name, ""))
            json_array_append(values,
                              js_string(mounted_reference(
                                  "Secret", key_join(obj_namespace(ingress), js_str(name, "")))));
    annotations_index_references(ingress, values);
}

static void on_class(struct reconciler *reconciler, void *context, struct cache_event *event UNUSED)
{
    reconciler_enqueue_all(reconciler, cache_keys(((struct down *)context)->pair.tenant, NULL));
}

static const json_t *certificate_paths(const struct syncer *syncer)
{
    SCRATCH_IN(executor_arena(syncer->executor));

    return json_pack("[s]", TLS_SECRETS);
}

void ingresses_start(struct syncer *syncer)
{
    struct down *down = down_start(
        syncer, (struct down_kind){&RES_INGRESSES, translate, reflect, .hook = "ingresses"});

    classes_start(syncer, &RES_INGRESS_CLASSES);
    reconciler_watch(down->reconciler, cluster_cache(syncer->tenant, &RES_INGRESS_CLASSES),
                     on_class);
    down_add_references(down, index_references);
    if (js_find(js_get(syncer->config, "annotations.presets"), "", "cert-manager"))
        answers_add(down, certificate_paths(syncer));
}
