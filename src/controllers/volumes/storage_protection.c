/* The finalizers that keep claims, volumes and their attribute classes while they are in use. */
#include "controllers/lib/all_caches.h"
#include "controllers/registry.h"
#include "reconcile/finalizer.h"

#define CLAIM_FINALIZER "kubernetes.io/pvc-protection"
#define VOLUME_FINALIZER "kubernetes.io/pv-protection"
#define CLASS_FINALIZER "kubernetes.io/vac-protection"
#define CLASSES "volumeattributesclasses.storage.k8s.io"

struct protector {
    struct cache *claims, *volumes, *pods;
    struct cache_index *pods_by_claim;
    struct all_caches *caches;
    struct reconciler *classes;
};

/* A claim is "KEY", or "KEY POD_UID" if it counts only when that pod owns it. */
static void index_claims(const json_t *pod, json_t *claims)
{
    bool has_stopped = js_int_or(pod, "metadata.deletionGracePeriodSeconds", 1) == 0;

    if (!js_get(pod, "spec.nodeName"))
        return;
    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        const char *name = js_str(volume, "persistentVolumeClaim.claimName");

        if (js_get(volume, "ephemeral") && !has_stopped)
            name = scratch_printf("%s-%s %s", obj_name(pod), js_str(volume, "name"), obj_uid(pod));
        if (*name)
            js_add_str(claims, key_join(obj_namespace(pod), name));
    }
}

static const char *as_ephemeral(const json_t *claim)
{
    return scratch_printf("%s %s", obj_key(claim), js_str(obj_controller(claim), "uid"));
}

static bool uses(struct span bytes, const json_t *claim)
{
    SCRATCH;
    json_t *claims = json_array();

    index_claims(scan_tree(bytes, ""), claims);
    return js_find(claims, "", obj_key(claim)) || js_find(claims, "", as_ephemeral(claim));
}

struct release {
    const struct protector *self;
    const json_t *claim;
};

static void plan_page(struct plan *plan, struct release *release, const char *token);

static void on_page(struct plan *plan, void *arg, struct span page)
{
    struct release *release = arg;
    struct span pods = scan_get(page, "items");
    const char *token = scan_str(page, "metadata.continue");

    for (struct span pod = {0}; scan_next_item(pods, &pod);) {
        if (uses(pod, release->claim)) {
            plan_again_at(plan, plan->now + SECOND); /* the cache is behind */
            return;
        }
    }
    if (*token)
        plan_page(plan, release, token);
    else
        finalizer_plan(plan, release->self->claims, release->claim, CLAIM_FINALIZER, false);
}

static void plan_page(struct plan *plan, struct release *release, const char *token)
{
    const char *path = resource_path(&RES_PODS, obj_namespace(release->claim), "", "");

    plan_request(plan, cache_cluster(release->self->pods), "GET",
                 scratch_printf("%s?limit=100&continue=%s", path, text_url_escape(token)), NULL,
                 .then_scan = on_page, .arg = release);
}

static void plan_claim(struct plan *plan, void *context, const char *key)
{
    const struct protector *self = context;
    const json_t *claim = cache_get(self->claims, key);

    if (claim && !obj_deleting(claim))
        finalizer_plan(plan, self->claims, claim, CLAIM_FINALIZER, true);
    else if (obj_has_finalizer(claim, CLAIM_FINALIZER) &&
             !cache_index_count(self->pods_by_claim, key) &&
             !cache_index_count(self->pods_by_claim, as_ephemeral(claim)))
        plan_page(plan, SCRATCH_NEW(struct release, self, claim), "");
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    json_t *claims = json_array();

    if (!cache_event_changed_any(event, "metadata.uid metadata.deletionGracePeriodSeconds"))
        return;
    index_claims(cache_event_before(event), claims);
    JS_EACH (claim, claims) {
        const char *rest = js_str(claim, "");

        reconciler_enqueue(reconciler, text_next(&rest, ' '));
    }
}

static void plan_volume(struct plan *plan, void *context, const char *key)
{
    const struct protector *self = context;
    const json_t *volume = cache_get(self->volumes, key);

    if (volume && !(obj_deleting(volume) && js_is(volume, "status.phase", "Bound")))
        finalizer_plan(plan, self->volumes, volume, VOLUME_FINALIZER, !obj_deleting(volume));
}

static bool names_class(const struct cache *cache, const char *class)
{
    JS_EACH (key, cache_keys(cache, NULL)) {
        const char *paths =
            "spec.volumeAttributesClassName status.currentVolumeAttributesClassName "
            "status.modifyVolumeStatus.targetVolumeAttributesClassName";

        for (const char *path; (path = text_next(&paths, ' '));)
            if (scan_is(cache_peek(cache, js_str(key, "")), path, class))
                return true;
    }
    return false;
}

static void plan_class(struct plan *plan, void *context, const char *name)
{
    const struct protector *self = context;
    const struct kind_cache *kind_cache = all_caches_get(self->caches, CLASSES);
    const json_t *class = kind_cache ? kind_cache_get(kind_cache, name) : NULL;

    if (kind_cache && obj_deleting(class) && !names_class(self->claims, name) &&
        !names_class(self->volumes, name))
        finalizer_plan(plan, kind_cache->cache, class, CLASS_FINALIZER, false);
}

static void on_class_user(struct reconciler *reconciler, void *context,
                          struct cache_event *event UNUSED)
{
    const struct kind_cache *kind_cache =
        all_caches_get(((struct protector *)context)->caches, CLASSES);

    if (kind_cache)
        reconciler_enqueue_all(reconciler, cache_keys(kind_cache->cache, NULL));
}

static void on_object(void *arg, const struct kind_cache *kind_cache, struct cache_event *event)
{
    if (text_eq(kind_cache->id, CLASSES))
        reconciler_enqueue(((struct protector *)arg)->classes, event->key);
}

void storage_protection_start(const struct controllers *controllers)
{
    struct executor *executor = controllers->executor;
    struct protector *self = executor_alloc(executor, sizeof *self);
    struct reconciler *claims = reconciler_new(executor, "pvc-protection", plan_claim, self);

    self->claims = cluster_cache(controllers->tenant, &RES_CLAIMS);
    self->volumes = cluster_cache(controllers->tenant, &RES_VOLUMES);
    self->pods = cluster_cache(controllers->tenant, &RES_PODS);
    self->pods_by_claim = cache_index(self->pods, index_claims);
    self->caches = controllers->caches;
    self->classes = reconciler_new(executor, "vac-protection", plan_class, self);
    reconciler_watch(claims, self->claims, NULL);
    reconciler_watch(claims, self->pods, on_pod);
    reconciler_watch(reconciler_new(executor, "pv-protection", plan_volume, self), self->volumes,
                     NULL);
    reconciler_watch(self->classes, self->claims, on_class_user);
    reconciler_watch(self->classes, self->volumes, on_class_user);
    all_caches_join(controllers->caches,
                    (struct all_caches_user){self->classes, on_object, NULL, self});
}
