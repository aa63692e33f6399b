/* Makes each pod's ResourceClaims from their templates, and frees a claim once no pod needs it. */
#include "controllers/registry.h"
#include "model/devices.h"
#include "reconcile/finalizer.h"

#include <string.h>

#define SOURCE "resource_claim"
#define ANNOTATION_ENTRY "resource.kubernetes.io/pod-claim-name"
#define FAILED "FailedResourceClaimCreation"

enum {
    MAX_NAME_PREFIX = 57,
    MAX_RESERVATIONS = 256
};

struct claims {
    struct cache *pods, *claims, *templates;
    struct cache_index *by_pod; /* claims, by the keys of the pods that own or reserve them */
};

static const json_t *owning_pod(const json_t *claim)
{
    const json_t *owner = obj_controller(claim);

    return js_is(owner, "apiVersion", "v1") && js_is(owner, "kind", "Pod") ? owner : NULL;
}

static bool is_made_for(const json_t *claim, const json_t *pod)
{
    return js_is(owning_pod(claim), "uid", obj_uid(pod));
}

static const char *pod_key(const json_t *claim, const json_t *reference)
{
    return key_join(obj_namespace(claim), js_str(reference, "name"));
}

static void index_by_pod(const json_t *claim, json_t *keys)
{
    if (owning_pod(claim))
        js_add_str(keys, pod_key(claim, owning_pod(claim)));
    JS_EACH (reservation, js_get(claim, "status.reservedFor"))
        if (devices_reserves_pod(reservation))
            js_add_str(keys, pod_key(claim, reservation));
}

static void index_by_template(const json_t *pod, json_t *keys)
{
    JS_EACH (name, js_select(pod, "spec.resourceClaims[].resourceClaimTemplateName"))
        js_add_str(keys, key_join(obj_namespace(pod), js_str(name, "")));
}

/* A long one is cut in both parts, so that each can still be recognized. */
static const char *name_prefix(const char *pod, const char *entry)
{
    size_t whole = strlen(pod) + strlen(entry) + 2;

    if (whole <= MAX_NAME_PREFIX)
        return scratch_printf("%s-%s-", pod, entry);
    return scratch_printf("%.*s-%.*s", (int)(strlen(pod) * MAX_NAME_PREFIX / whole), pod,
                          (int)(strlen(entry) * MAX_NAME_PREFIX / whole), entry);
}

static void plan_from_template(struct plan *plan, const struct claims *self, const json_t *pod,
                               const json_t *entry)
{
    const char *name = js_str(entry, "name");
    const char *template_name = js_str(entry, "resourceClaimTemplateName");
    const char *key = key_join(obj_namespace(pod), template_name);
    const json_t *template = cache_get(self->templates, key);
    json_t *claim = obj_new(&RES_RESOURCE_CLAIMS, obj_namespace(pod), NULL);

    if (!template) {
        plan_confirm_gone(plan, self->templates, key, NULL);
        plan_warn(plan, pod, FAILED,
                  "PodResourceClaim %s: resource claim template \"%s\" not found", name,
                  template_name);
        return;
    }
    js_copy_fields(claim, js_get(template, "spec"), "metadata.labels metadata.annotations spec");
    js_set_str(claim, "metadata.generateName", name_prefix(obj_name(pod), name));
    obj_set_annotation(claim, ANNOTATION_ENTRY, name);
    obj_set_controller(claim, pod);
    js_del(obj_controller(claim), "blockOwnerDeletion");
    plan_create(plan, self->claims, claim, .subject = pod, .reason = FAILED,
                .preface = scratch_printf("PodResourceClaim %s: ", name));
}

/* One that was made, but perhaps not yet recorded in the pod's status. */
static const json_t *find_made(const struct claims *self, const json_t *pod, const char *entry)
{
    JS_EACH (claim, cache_index_list(self->by_pod, obj_key(pod)))
        if (is_made_for(claim, pod) && text_eq(obj_annotation(claim, ANNOTATION_ENTRY), entry))
            return claim;
    return NULL;
}

static void record(json_t *desired, const char *entry, const json_t *claim)
{
    json_t *status = js_find(js_get(desired, "status.resourceClaimStatuses"), "name", entry);

    if (!status)
        js_append(desired, "status.resourceClaimStatuses",
                  status = json_pack("{ss}", "name", entry));
    js_set_str(status, "resourceClaimName", obj_name(claim));
}

/* A pod that was bound past the scheduler may still share a claim that is allocated. */
static void plan_reservation(struct plan *plan, const struct claims *self, const json_t *pod,
                             const json_t *claim)
{
    const json_t *reservations = js_get(claim, "status.reservedFor");
    json_t *desired = js_pick(claim, "status");

    if (!js_get(pod, "spec.nodeName") || !js_get(claim, "status.allocation") ||
        obj_deleting(claim) || js_find(reservations, "uid", obj_uid(pod)) ||
        json_array_size(reservations) >= MAX_RESERVATIONS)
        return;
    js_append(desired, "status.reservedFor", devices_reservation(pod));
    plan_status(plan, self->claims, claim, desired, .verbatim = true, .shared = true);
}

static void plan_pod(struct plan *plan, void *context, const char *key)
{
    const struct claims *self = context;
    const json_t *pod = cache_get(self->pods, key);
    json_t *desired = js_pick(pod, "status.resourceClaimStatuses");

    if (!pod || obj_deleting(pod) || devices_pod_is_done(pod))
        return;
    JS_EACH (entry, js_get(pod, "spec.resourceClaims")) {
        const char *claim_key = devices_claim_key(pod, entry), *name = js_str(entry, "name");
        const json_t *claim = claim_key ? cache_get(self->claims, claim_key) : NULL, *made;

        if (text_eq(claim_key, ""))
            continue;
        if (!js_get(entry, "resourceClaimTemplateName") || is_made_for(claim, pod)) {
            plan_reservation(plan, self, pod, claim);
        } else if ((made = find_made(self, pod, name))) {
            record(desired, name, made);
        } else {
            if (claim_key && !claim)
                plan_confirm_gone(plan, self->claims, claim_key, NULL);
            plan_from_template(plan, self, pod, entry);
        }
    }
    plan_update(plan, self->pods, pod, desired, .subresource = "status",
                .owned = "status.resourceClaimStatuses");
}

/* If the pod is missing, the plan goes on only once the server has said so too. */
static bool is_over(struct plan *plan, const struct claims *self, const json_t *claim,
                    const json_t *reference)
{
    const char *key = pod_key(claim, reference);
    const json_t *pod = cache_get_fields(self->pods, key, "metadata spec.nodeName status.phase");

    if (pod && js_is(reference, "uid", obj_uid(pod)))
        return devices_pod_is_done(pod);
    plan_confirm_gone(plan, self->pods, key, js_str(reference, "uid"));
    return true;
}

static void plan_claim(struct plan *plan, void *context, const char *key)
{
    const struct claims *self = context;
    const json_t *claim = cache_get(self->claims, key), *owner = owning_pod(claim);
    json_t *desired = js_pick(claim, "status"), *remaining = json_array();
    bool is_protected = obj_has_finalizer(claim, DEVICES_FINALIZER);

    if (!claim)
        return;
    JS_EACH (reservation, js_get(claim, "status.reservedFor"))
        if (!devices_reserves_pod(reservation) || !is_over(plan, self, claim, reservation))
            json_array_append(remaining, reservation);

    bool is_unused = !json_array_size(remaining);
    /* A claim may be allocated ahead of its first user, so only the last one's end frees it. */
    bool is_freed =
        is_unused && is_protected && (js_len(claim, "status.reservedFor") || obj_deleting(claim));
    js_set(desired, "status.reservedFor", is_unused ? NULL : remaining);
    if (is_freed)
        js_del_fields(desired, "status.allocation status.devices");
    plan_status(plan, self->claims, claim, desired, .verbatim = true, .shared = true);
    if (is_freed)
        finalizer_plan(plan, self->claims, claim, DEVICES_FINALIZER, false);
    /* The garbage collector would wait until the pod is deleted. */
    else if (is_unused && !js_len(claim, "status.reservedFor") && owner && !obj_deleting(claim) &&
             cache_has(self->pods, pod_key(claim, owner)) && is_over(plan, self, claim, owner))
        plan_delete(plan, self->claims, claim);
}

static void on_pod(struct reconciler *reconciler, void *context UNUSED, struct cache_event *event)
{
    if (scan_get(event->after, "spec.resourceClaims").len)
        reconciler_enqueue(reconciler, event->key);
}

void resource_claim_start(const struct controllers *controllers)
{
    struct claims *self = executor_alloc(controllers->executor, sizeof *self);
    struct reconciler *pods = reconciler_new(controllers->executor, SOURCE "/pods", plan_pod, self);
    struct reconciler *claims = reconciler_new(controllers->executor, SOURCE, plan_claim, self);

    self->pods = cluster_cache(controllers->tenant, &RES_PODS);
    self->claims = cluster_cache(controllers->tenant, &RES_RESOURCE_CLAIMS);
    self->templates = cluster_cache(controllers->tenant, &RES_CLAIM_TEMPLATES);
    self->by_pod = cache_index(self->claims, index_by_pod);
    reconciler_watch(pods, self->pods, on_pod);
    reconciler_watch_with(pods, self->claims, trigger_indexed,
                          cache_index(self->pods, devices_index_claims));
    reconciler_watch_with(pods, self->templates, trigger_indexed,
                          cache_index(self->pods, index_by_template));
    reconciler_watch(claims, self->claims, NULL);
    reconciler_watch_with(claims, self->pods, trigger_indexed, self->by_pod);
}
