#include "sync/to_host/storage/static_volumes.h"

#include "admission/admission.h"
#include "model/binding.h"
#include "model/pod.h"
#include "reconcile/volume_binding.h"
#include "sync/from_host/stand_in.h"
#include "sync/to_host/pod/rules.h"

/* Where the indexes have claims without a volume, and volumes without a claim. */
#define UNBOUND ""

static bool is_static(const json_t *volume)
{
    return volume && !from_host_source(volume, STAND_IN_ROLE);
}

/* A stand-in that has lost its marks still has the name of a claim on the host. */
static bool may_bind(const struct to_host *claims, const json_t *volume)
{
    return is_static(volume) && !stand_in_copy(claims, obj_name(volume));
}

static bool is_allowed(const struct to_host *claims)
{
    return js_bool(claims->syncer->config, "isolation.storage.ownVolumes");
}

static struct binding_caches caches_of(const struct to_host *claims)
{
    return (struct binding_caches){claims->pair.tenant, claims->stand_ins->target.cache};
}

static void index_by_claim(const json_t *volume, json_t *values)
{
    const char *key = binding_claim_key(volume);

    if (is_static(volume))
        js_add_str(values, key ? key : UNBOUND);
}

static void index_unbound(const json_t *claim, json_t *values)
{
    if (!*js_str(claim, "spec.volumeName"))
        js_add_str(values, UNBOUND);
}

/* One that has only just been made counts, since its claim often comes in the same file. */
static json_t *choose(const struct to_host *claims, const json_t *claim)
{
    const struct cache_index *index = cache_index(caches_of(claims).volumes, index_by_claim);
    json_t *candidates = cache_index_list(index, obj_key(claim)), *offered = json_array();

    json_array_extend(candidates, cache_index_list(index, UNBOUND));
    JS_EACH (volume, candidates) {
        if (!binding_claim_key(volume))
            js_set_str(volume, "status.phase", "Available");
        if (may_bind(claims, volume))
            json_array_append(offered, volume);
    }
    return binding_choose(offered, claim, true);
}

bool static_volumes_serve(const struct to_host *claims, const json_t *claim)
{
    const char *name = js_str(claim, "spec.volumeName");
    const json_t *volume = cache_get(caches_of(claims).volumes, name);

    if (!*name)
        return is_allowed(claims) && choose(claims, claim);
    if (text_among(js_str(claim, "status.phase"), "Bound Lost"))
        return !obj_annotation(claim, ANNOTATION_BOUND_IN) && (!volume || is_static(volume));
    return is_allowed(claims) && may_bind(claims, volume);
}

void static_volumes_plan_claim(struct plan *plan, const struct to_host *claims, const json_t *claim)
{
    const struct binding_caches caches = caches_of(claims);
    const char *name = js_str(claim, "spec.volumeName");
    const json_t *volume =
        cache_get(caches.volumes, *name ? name : obj_name(choose(claims, claim)));
    json_t *unmarked = js_copy(claim);

    /* It comes with a manifest that was saved from a claim of the host's. */
    obj_set_annotation(unmarked, ANNOTATION_BOUND_IN, NULL);
    if (plan_update(plan, caches.claims, claim, unmarked, .owned = "metadata.annotations"))
        return;
    (*name ? volume_binding_plan_claim : volume_binding_plan_bind)(plan, &caches, claim, volume);
}

json_t *static_volumes_of_claim(const struct syncer *syncer, const char *key)
{
    const struct pair *claims = map_get(&syncer->pairs, RES_CLAIMS.kind);
    const json_t *claim = claims ? cache_get(claims->tenant, key) : NULL;

    if (!claims || !js_is(claim, "status.phase", "Bound") ||
        to_host_find_copy(syncer, claims->host, key, obj_uid(claim)))
        return NULL;

    json_t *volume =
        cache_get(cluster_cache(syncer->tenant, &RES_VOLUMES), js_str(claim, "spec.volumeName"));
    return is_static(volume) && js_is(volume, "spec.claimRef.uid", obj_uid(claim)) ? volume : NULL;
}

/* The sources that are alike in a pod and in a PersistentVolume, and name no other object. */
static const char *inline_type(const json_t *volume)
{
    if (js_get(volume, "spec.nfs"))
        return "nfs";
    return js_get(volume, "spec.hostPath") ? "hostPath" : NULL;
}

const char *static_volumes_obstacle(const json_t *config, const json_t *volume)
{
    const char *type = inline_type(volume);

    if (!type)
        return "it stays in this cluster, and only an nfs or hostPath source can go to the host "
               "with "
               "a pod; give the claim one of the host's StorageClasses instead";
    if (!pod_rule_allows(config, "isolation.pods.volumeTypes", type))
        return scratch_printf("%s is not in isolation.pods.volumeTypes; the host's administrator "
                              "can add it there",
                              type);
    if (js_len(volume, "spec.mountOptions") || js_get(volume, "spec.nodeAffinity") ||
        js_is(volume, "spec.volumeMode", "Block"))
        return "its source goes to the host with the pod, and cannot take along mountOptions, a "
               "nodeAffinity or the volumeMode Block";
    return NULL;
}

void static_volumes_mount(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    JS_EACH (original, js_get(pod, "spec.volumes")) {
        const char *claim = pod_volume_claim(pod, original), *name = js_str(original, "name");
        const json_t *volume =
            *claim ? static_volumes_of_claim(syncer, key_join(obj_namespace(pod), claim)) : NULL;

        if (!volume || static_volumes_obstacle(syncer->config, volume))
            continue;

        json_t *source = js_find(js_get(copy, "spec.volumes"), "name", name);
        js_del(source, "persistentVolumeClaim");
        js_copy_fields(source, js_get(volume, "spec"), inline_type(volume));
        JS_EACH (mount, js_select(pod_containers(copy), "[].volumeMounts[]"))
            if (js_is(mount, "name", name) && js_bool(original, "persistentVolumeClaim.readOnly"))
                js_set(mount, "readOnly", json_true());
    }
}

static const char *notice(const struct to_host *claims, const json_t *volume)
{
    const char *obstacle = static_volumes_obstacle(claims->syncer->config, volume);

    return obstacle ? scratch_printf("No pod can mount this volume: %s", obstacle) : NULL;
}

static void plan_volume(struct plan *plan, void *context, const char *name)
{
    const struct to_host *claims = context;
    const struct binding_caches caches = caches_of(claims);
    const json_t *volume = cache_get(caches.volumes, name);

    if (!may_bind(claims, volume))
        return;
    volume_binding_plan_volume(plan, &caches, volume);
    if (notice(claims, volume))
        plan_warn(plan, volume, "NotOnHost", "%s", notice(claims, volume));
}

static void on_volume(struct reconciler *reconciler, void *context, struct cache_event *event)
{
    const struct to_host *claims = context;
    const json_t *sides[] = {cache_event_before(event), cache_event_after(event)};

    for (size_t i = 0; i < COUNT(sides); i++) {
        if (is_static(sides[i]) && binding_claim_key(sides[i]))
            reconciler_enqueue(reconciler, binding_claim_key(sides[i]));
        else if (is_static(sides[i]))
            trigger_all_indexed(reconciler, cache_index(claims->pair.tenant, index_unbound), event);
    }
}

/* A volume that passed for a stand-in would have a say over the claim behind it. */
static void admit(void *arg, struct admission_call *call, const json_t *request)
{
    const struct to_host *claims = arg;
    const json_t *volume = js_get(request, "object");

    if (!may_bind(claims, volume))
        admission_deny(call, "metadata",
                       "its name or its label " LABEL_FROM_HOST " is that of a volume which stands "
                       "for one on the host, and only sublet makes those");
    else if (!is_allowed(claims))
        admission_deny(call, "spec",
                       "this cluster takes no PersistentVolumes of its own; give the claim a "
                       "StorageClass, or ask the host's administrator to turn on "
                       "isolation.storage.ownVolumes");
    else if (notice(claims, volume))
        admission_warn(call, notice(claims, volume));
}

void static_volumes_start(struct to_host *claims)
{
    const struct binding_caches caches = caches_of(claims);
    struct reconciler *volumes =
        reconciler_new(claims->syncer->executor, "sublet/static-volumes", plan_volume, claims);

    reconciler_watch(volumes, caches.volumes, NULL);
    reconciler_watch_with(volumes, caches.claims, trigger_indexed,
                          cache_index(caches.volumes, index_by_claim));
    reconciler_needs(volumes, claims->pair.host);
    reconciler_follow(claims->reconciler, caches.volumes, on_volume);
    admission_register(claims->syncer->admission,
                       &(struct admission_hook){"volumes", .resources = RES_VOLUMES.plural,
                                                .operations = "CREATE", .handler = admit,
                                                .arg = claims});
}
