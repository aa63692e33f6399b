/* The tenant's own controller also frees a claim when its last pod ends, and does so before the
 * host does. So that the two agree, an allocation is shown only while a pod of the tenant needs it.
 */
#include "sync/to_host/devices/status.h"

#include "model/devices.h"
#include "reconcile/finalizer.h"
#include "sync/copy.h"

static void reserve(json_t *reservations, const struct syncer *syncer, const char *key,
                    const char *uid)
{
    const json_t *pod =
        key ? cache_get_fields(syncer->pods.tenant, key, "metadata spec.nodeName status.phase")
            : NULL;

    if (pod && text_eq(uid, obj_uid(pod)) && !devices_pod_is_done(pod) &&
        !js_find(reservations, "uid", uid))
        json_array_append(reservations, devices_reservation(pod));
}

static json_t *reservations_of(const struct syncer *syncer, const json_t *claim, const json_t *copy)
{
    json_t *reservations = json_array();

    JS_EACH (own, js_get(claim, "status.reservedFor")) {
        if (devices_reserves_pod(own))
            reserve(reservations, syncer, key_join(obj_namespace(claim), js_str(own, "name")),
                    js_str(own, "uid"));
    }
    /* A server takes no new one for a claim that is being deleted. */
    JS_EACH (hosts, obj_deleting(claim) ? NULL : js_get(copy, "status.reservedFor")) {
        const json_t *pod = cache_get_fields(
            syncer->pods.host, key_join(obj_namespace(copy), js_str(hosts, "name")), "metadata");

        if (pod && js_is(hosts, "uid", obj_uid(pod)))
            reserve(reservations, syncer, copy_origin(syncer, pod),
                    obj_annotation(pod, ANNOTATION_UID));
    }
    return reservations;
}

/* Without the fields that only a newer server keeps. */
static json_t *allocated_devices(const json_t *claim)
{
    json_t *devices = json_array();

    JS_EACH (result, js_select(claim, "status.allocation.devices.results[]"))
        json_array_append(devices, js_pick(result, "request driver pool device"));
    return devices;
}

void device_status_plan(struct plan *plan, const struct to_host *to_host,
                        const struct translation *translation)
{
    const json_t *claim = translation->original, *copy = translation->stored;
    struct cache *claims = to_host->pair.tenant;
    json_t *reservations = reservations_of(to_host->syncer, claim, copy);
    json_t *desired = json_pack("{s{}}", "status");
    bool is_shown = js_get(claim, "status.allocation") != NULL;
    bool is_protected = obj_has_finalizer(claim, DEVICES_FINALIZER);

    /* A pod keeps its devices when the grant is withdrawn. */
    if (translation->why)
        return;
    if (!js_get(copy, "status.allocation") || !json_array_size(reservations)) {
        if (!is_protected)
            return;
        if (!plan_status(plan, claims, claim, desired, .shared = true))
            finalizer_plan(plan, claims, claim, DEVICES_FINALIZER, false);
    } else if (!is_protected && !obj_deleting(claim)) {
        finalizer_plan(plan, claims, claim, DEVICES_FINALIZER, true);
    } else if (is_shown && !json_equal(allocated_devices(claim), allocated_devices(copy))) {
        /* An allocation cannot be changed, only cleared. */
        plan_status(plan, claims, claim, desired, .shared = true);
    } else {
        js_copy_fields(desired, is_shown ? claim : copy, "status.allocation");
        js_copy_fields(desired, copy, "status.devices");
        js_set(desired, "status.reservedFor", reservations);
        plan_status(plan, claims, claim, desired, .verbatim = true, .shared = true);
    }
}
