/* Its notes: checkAt, size (the largest that the volume is known to have here), and the driver's
 * last answer {size, code, message} until the claim has been told. */
#include "node/csi/expansion.h"

#include "kube/client.h"
#include "kube/quantity.h"
#include "model/condition.h"
#include "node/events.h"

#define CHECK_PERIOD MINUTE
#define RETRY_DELAY (10 * SECOND)
#define STATE "status.allocatedResourceStatuses.storage"
#define CAPACITY "status.capacity.storage"
#define RESIZE_CONDITIONS "Resizing FileSystemResizePending ControllerResizeError NodeResizeError"
#define NOT_REQUIRED "volume.kubernetes.io/node-expansion-not-required"

struct check {
    struct csi_volume *volume;
    struct csi_facts facts;
    const json_t *claim;
    const char *size;
};

static bool is_pending(const json_t *claim)
{
    return js_get(claim, STATE)
               ? text_among(js_str(claim, STATE), "NodeResizePending NodeResizeInProgress")
               : condition_is_true(claim, "FileSystemResizePending");
}

static json_t *patch_of(const json_t *claim)
{
    return js_pick(claim, "metadata.resourceVersion");
}

json_t *csi_expansion_patch(const json_t *claim, const char *size, enum grpc_code code,
                            const char *message, int64_t now)
{
    bool is_infeasible =
        js_get(claim, STATE) &&
        (code == GRPC_INVALID_ARGUMENT || code == GRPC_NOT_FOUND || code == GRPC_OUT_OF_RANGE);
    json_t *patch = patch_of(claim), *conditions = json_array();

    JS_EACH (condition, js_get(claim, "status.conditions"))
        if (!text_among(js_str(condition, "type"), code ? "NodeResizeError" : RESIZE_CONDITIONS))
            json_array_append(conditions, condition);
    js_set(patch, "status.conditions", conditions);
    if (!code) {
        js_set_str(patch, CAPACITY, size);
        js_set(patch, STATE, js_get(claim, STATE) ? json_null() : NULL);
        return patch;
    }
    message = scratch_printf("failed to expand pvc with %s", message);
    if (!is_infeasible && js_is(condition_find(claim, "NodeResizeError"), "message", message))
        return NULL;
    js_set_str(condition_set(patch, "NodeResizeError", "True", NULL, message), "lastTransitionTime",
               clock_format(now));
    js_set_str(patch, STATE, is_infeasible ? "NodeResizeInfeasible" : NULL);
    return patch;
}

void csi_expansion_check_soon(struct csi_volume *volume)
{
    csi_volume_note(volume, "expansion.checkAt", NULL);
}

static const char *claim_path(const struct check *check, const char *subresource)
{
    return resource_path(&RES_CLAIMS, obj_namespace(check->facts.pod),
                         js_str(check->facts.use, "claim"), subresource);
}

static void tell(const struct check *check, const char *type, const char *reason,
                 const char *outcome)
{
    const json_t *subjects[] = {check->facts.pod, check->claim};

    for (size_t i = 0; i < COUNT(subjects); i++)
        events_add(check->volume->node, subjects[i], NULL, type, reason,
                   "MountVolume.NodeExpandVolume %s", outcome);
}

/* False, with another check soon, if the request failed. */
static bool is_answered(struct plan *plan, const struct check *check,
                        const struct kube_reply *reply)
{
    if (!kube_ok(reply))
        csi_volume_note(check->volume, "expansion.checkAt", json_integer(plan->now + RETRY_DELAY));
    return kube_ok(reply);
}

static void on_reported(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    const struct check *check = arg;
    const json_t *answer = js_get(csi_volume_notes(check->volume), "expansion.answer");
    const char *name = js_str(check->facts.use, "name");

    if (!is_answered(plan, check, reply))
        return;
    csi_volume_note(check->volume, "expansion.answer", NULL);
    if (js_int(answer, "code"))
        tell(check, "Warning", "VolumeResizeFailed",
             scratch_printf("failed for volume \"%s\" : %s", name, js_str(answer, "message")));
    else
        tell(check, "Normal", "FileSystemResizeSuccessful",
             scratch_printf("succeeded for volume \"%s\" %s", name,
                            check->volume->node->options.name));
}

static void on_expanded(struct csi_volume *volume, const json_t *step,
                        const struct grpc_status *status)
{
    if (!status->code)
        csi_volume_note(volume, "expansion.size", js_get(step, "size"));
    if (!js_bool(step, "isPending"))
        return;
    csi_volume_note(volume, "expansion.answer",
                    json_pack("{sO si so}", "size", js_get(step, "size"), "code", status->code,
                              "message", js_string(status->text)));
    csi_expansion_check_soon(volume);
}

static void plan_call(struct plan *plan, const struct check *check)
{
    const struct csi_facts *facts = &check->facts;
    struct csi_step *step =
        csi_call_step(check->volume, obj_uid(facts->pod), facts->driver, "NodeExpandVolume",
                      csi_expand_request(facts, quantity_millis(check->size) / 1000));

    js_set_str(step->details, "size", check->size);
    js_set(step->details, "isPending", json_boolean(is_pending(check->claim)));
    step->done = on_expanded;
    csi_plan_secret(plan, step, js_get(facts->use, "source.nodeExpandSecretRef"));
    csi_plan_step(plan, step);
}

static void on_marked(struct plan *plan, void *check, const struct kube_reply *reply)
{
    if (is_answered(plan, check, reply))
        plan_call(plan, check);
}

static void plan_pending(struct plan *plan, struct check *check)
{
    struct cluster *cluster = check->volume->node->cluster;
    const json_t *answer = js_get(csi_volume_notes(check->volume), "expansion.answer");
    json_t *patch = patch_of(check->claim);

    if (js_is(answer, "size", check->size)) {
        patch = csi_expansion_patch(check->claim, check->size, js_int(answer, "code"),
                                    js_str(answer, "message"), plan->now);
        if (patch)
            plan_request(plan, cluster, "PATCH", claim_path(check, "status"), patch,
                         .answered = on_reported, .arg = check);
        else
            csi_volume_note(check->volume, "expansion.answer", NULL);
    } else if (js_is(check->claim, STATE, "NodeResizePending")) {
        js_set_str(patch, STATE, "NodeResizeInProgress");
        plan_request(plan, cluster, "PATCH", claim_path(check, "status"), patch,
                     .answered = on_marked, .arg = check);
    } else {
        plan_call(plan, check);
    }
}

static void on_persistent_volume(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct check *check = arg;

    if (!is_answered(plan, check, reply))
        return;
    check->size = scan_str(reply->body, "spec.capacity.storage");
    plan_pending(plan, check);
}

static void on_claim(struct plan *plan, void *arg, const struct kube_reply *reply)
{
    struct check *check = arg;
    const char *known = js_str(csi_volume_notes(check->volume), "expansion.size");

    if (!is_answered(plan, check, reply))
        return;

    const json_t *claim = check->claim = scan_tree(reply->body, "");
    if (!*known)
        csi_volume_note(check->volume, "expansion.size", js_get(claim, CAPACITY));
    if (is_pending(claim) && js_get(claim, STATE)) {
        check->size = js_str(claim, "status.allocatedResources.storage");
        plan_pending(plan, check);
    } else if (is_pending(claim)) {
        plan_request(plan, check->volume->node->cluster, "GET",
                     resource_path(&RES_VOLUMES, NULL, js_str(check->facts.use, "name"), NULL),
                     NULL, .answered = on_persistent_volume, .arg = check);
    } else if (*known && quantity_exceeds(js_str(claim, CAPACITY), known) &&
               js_contains(claim, "spec.accessModes", "ReadWriteMany") &&
               !obj_annotation(claim, NOT_REQUIRED)) {
        /* Another node was first, and each has to do it. */
        check->size = js_str(claim, CAPACITY);
        plan_call(plan, check);
    }
}

bool csi_expansion_plan(struct plan *plan, struct csi_volume *volume, const json_t *users)
{
    JS_EACH_KEY (uid, slot, users) {
        if (!js_get(slot, "doneAt") || js_bool(slot, "released") || !js_get(slot, "use.claim") ||
            js_bool(slot, "use.readOnly"))
            continue;

        struct check *check = SCRATCH_NEW(struct check, volume, csi_volume_facts(volume, uid));
        if (!check->facts.pod || !csi_driver_can(check->facts.driver, CSI_EXPANDS) ||
            !plan_is_due(plan, js_int(csi_volume_notes(volume), "expansion.checkAt")))
            return false;
        csi_volume_note(volume, "expansion.checkAt", json_integer(plan->now + CHECK_PERIOD));
        plan_request(plan, volume->node->cluster, "GET", claim_path(check, NULL), NULL,
                     .answered = on_claim, .arg = check);
        reconciler_enqueue(volume->node->csi->reconciler, volume->key);
        return true;
    }
    return false;
}
