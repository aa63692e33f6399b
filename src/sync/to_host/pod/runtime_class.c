#include "sync/to_host/pod/runtime_class.h"

#include "sync/from_host/mirror.h"
#include "sync/to_host/pod/overhead.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/route/translate.h"

#define GRANTED "isolation.pods.runtimeClasses"
#define CLASS_NAME "spec.runtimeClassName"
/* What containerd and CRI-O run a pod with if it names no class. */
#define DEFAULT_HANDLERS "runc crun"
#define NO_RUNTIME "no-runtime-handler"

struct match {
    bool waits, is_found;
    const char *name;    /* of the host's class; NULL for the default runtime */
    const json_t *class; /* NULL too if the host's cannot be read */
};

static bool is_granted(const struct syncer *syncer, const char *name)
{
    return pod_rule_allows(syncer->config, GRANTED, name);
}

/* One with the handler, and of those the namesake. Failing that, a namesake with another. */
static const json_t *best_granted(const struct syncer *syncer, const struct cache *on_host,
                                  const json_t *own)
{
    const json_t *best = NULL;
    int best_rank = 0;

    JS_EACH (class, cache_list(on_host, NULL)) {
        int rank = 2 * js_is(class, "handler", js_str(own, "handler")) +
                   text_eq(obj_name(class), obj_name(own));

        if (rank > best_rank && is_granted(syncer, obj_name(class))) {
            best = class;
            best_rank = rank;
        }
    }
    return best;
}

static struct match match_on_host(const struct syncer *syncer, const json_t *own)
{
    const char *handler = js_str(own, "handler");
    const struct match by_default = {.is_found = text_among(handler, DEFAULT_HANDLERS)};

    if (!js_len(syncer->config, GRANTED))
        return by_default;

    const struct cache *on_host = cluster_cache(syncer->host, &RES_RUNTIME_CLASSES);
    if (cache_state(on_host) == CACHE_LOADING)
        return (struct match){.waits = true};
    if (cache_state(on_host) == CACHE_SYNCED) {
        const json_t *class = best_granted(syncer, on_host, own);

        return class ? (struct match){false, true, obj_name(class), class} : by_default;
    }
    if (is_granted(syncer, obj_name(own)))
        return (struct match){false, true, obj_name(own)};
    return is_granted(syncer, handler) ? (struct match){false, true, handler} : by_default;
}

static const char *no_runtime_text(const json_t *own)
{
    return scratch_printf(
        "no runtime for \"%s\" is configured: no RuntimeClass of the host in " GRANTED
        " has that handler, so the pod never starts",
        js_str(own, "handler"));
}

/* As on a node that lacks the handler, the pod is scheduled and gets no sandbox: a kubelet first
 * waits for the volumes in use, and this Secret never exists. */
static void keep_from_starting(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *secret =
        names_generated(syncer->name, obj_namespace(pod), obj_name(pod), NO_RUNTIME);

    js_append(
        copy, "spec.volumes",
        json_pack("{ss s{ss}}", "name", "sublet-" NO_RUNTIME, "secret", "secretName", secret));
    js_append(
        json_array_get(js_get(copy, "spec.containers"), 0), "volumeMounts",
        json_pack("{ss ss}", "name", "sublet-" NO_RUNTIME, "mountPath", "/sublet-" NO_RUNTIME));
}

bool runtime_class_prepare(struct plan *plan, const struct syncer *syncer, json_t *copy,
                           const json_t *pod)
{
    const char *name = js_str(pod, CLASS_NAME);

    if (!*name)
        return true;

    struct cache *in_tenant = cluster_cache(syncer->tenant, &RES_RUNTIME_CLASSES);
    const json_t *own = cache_get(in_tenant, name);
    if (!own) {
        plan_confirm_gone(plan, in_tenant, name, NULL);
        plan_warn(plan, pod, "FailedCreatePodSandBox", "RuntimeClass \"%s\" not found", name);
        return false;
    }

    struct match match = match_on_host(syncer, own);
    if (match.waits) {
        plan_again_at(plan, plan->now + SECOND);
        return false;
    }
    js_set_str(copy, CLASS_NAME, match.name);
    if (!match.is_found) {
        plan_warn(plan, pod, "FailedCreatePodSandBox", "%s", no_runtime_text(own));
        keep_from_starting(syncer, copy, pod);
    }
    /* A class that cannot be read is taken to have the overhead that the tenant's copy of it has.
     */
    if (match.class || !match.name)
        overhead_reserve(plan, syncer, copy, pod, js_get(match.class, "overhead.podFixed"));
    return true;
}

const char *runtime_class_warning(const struct syncer *syncer, const json_t *spec)
{
    const json_t *own = cache_get(cluster_cache(syncer->tenant, &RES_RUNTIME_CLASSES),
                                  js_str(spec, "runtimeClassName"));

    if (!own)
        return NULL;

    struct match match = match_on_host(syncer, own);
    return match.waits || match.is_found ? NULL : no_runtime_text(own);
}

static void on_class(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct cache *pods = ((const struct syncer *)context)->pods.tenant;

    JS_EACH (key, event->before.len ? NULL : cache_keys(pods, NULL))
        if (scan_is(cache_peek(pods, js_str(key, "")), CLASS_NAME, event->key))
            reconciler_enqueue(reconciler, js_str(key, ""));
}

void runtime_class_start(struct syncer *syncer)
{
    const json_t *granted = js_get(syncer->config, GRANTED);

    reconciler_follow(syncer->pod_reconciler, cluster_cache(syncer->tenant, &RES_RUNTIME_CLASSES),
                      on_class);
    if (route_has_rule(syncer->config, "fromHost", "node.k8s.io", RES_RUNTIME_CLASSES.kind))
        return;

    struct mirror *mirror =
        mirror_start(syncer, (struct mirror_kind){&RES_RUNTIME_CLASSES, "handler"});
    if (json_array_size(granted))
        mirror_add(mirror, (struct mirror_source){.only = granted, .fallback = json_null()});
}
