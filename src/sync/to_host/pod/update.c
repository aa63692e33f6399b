#include "sync/to_host/pod/update.h"

#include "base/buf.h"
#include "base/digest.h"
#include "model/condition.h"
#include "model/pod.h"
#include "reconcile/diff.h"
#include "sync/copy.h"
#include "sync/to_host/pod/drain_owners.h"
#include "sync/to_host/pod/refresh.h"
#include "sync/to_host/pod/rules.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/scheduling/steering.h"

#define ANNOTATION_SENT NAMES_DOMAIN "/sent"
#define ANNOTATION_SENT_RESOURCES NAMES_DOMAIN "/sent-resources"
#define CONTAINER_LISTS "spec.initContainers spec.containers"
#define MUTABLE_SPEC                                                                               \
    CONTAINER_LISTS " spec.activeDeadlineSeconds spec.tolerations spec.schedulingGates "           \
                    "spec.nodeSelector spec.affinity.nodeAffinity"

enum {
    MARK_LENGTH = 6,
    POD_RESIZE_SINCE = 36
};

struct update {
    struct plan *plan;
    const struct syncer *syncer;
    const json_t *pod, *copy;
    json_t *wanted;
};

static const char *image_mark(const json_t *container)
{
    return digest_text(MARK_LENGTH, js_str(container, "name"), js_str(container, "image"), NULL);
}

static const char *value_mark(const char *what, const json_t *value)
{
    return digest_text(MARK_LENGTH, what, js_dump(value), NULL);
}

static const char *placement_mark(const json_t *pod)
{
    return value_mark("placement", json_pack("[O?O?]", js_get(pod, "spec.nodeSelector"),
                                             js_get(pod, "spec.affinity.nodeAffinity")));
}

static const char *resources_mark(const json_t *pod)
{
    json_t *all = js_select(pod_sized_containers(pod), "[].resources");

    if (js_get(pod, "spec.resources"))
        json_array_append(all, js_get(pod, "spec.resources"));
    return value_mark("resources", all);
}

void pod_record_sent(json_t *copy, const json_t *pod)
{
    AUTO_BUF struct buf marks = {0};

    buf_add_str(&marks, placement_mark(pod));
    JS_EACH (container, pod_sized_containers(pod))
        buf_printf(&marks, " %s", image_mark(container));
    JS_EACH (gate, js_get(pod, "spec.schedulingGates"))
        buf_printf(&marks, " %s", value_mark("gate", gate));
    obj_set_annotation(copy, ANNOTATION_SENT, marks.data);
    obj_set_annotation(copy, ANNOTATION_SENT_RESOURCES, resources_mark(pod));
}

static bool was_sent(const struct update *update, const char *mark)
{
    const char *marks = obj_annotation(update->copy, ANNOTATION_SENT);

    return marks && text_among(mark, marks);
}

static void update_images(const struct update *update, json_t *desired)
{
    JS_EACH (container, pod_sized_containers(update->pod))
        if (!was_sent(update, image_mark(container)))
            js_copy_fields(
                js_find(pod_sized_containers(desired), "name", js_str(container, "name")),
                js_find(pod_sized_containers(update->wanted), "name", js_str(container, "name")),
                "image");
}

static json_t *find_toleration(const json_t *pod, const json_t *wanted)
{
    JS_EACH (other, js_get(pod, "spec.tolerations")) {
        json_t *alike = js_copy(other);

        js_copy_fields(alike, wanted, "tolerationSeconds");
        if (diff_equal(alike, wanted))
            return other;
    }
    return NULL;
}

static void update_tolerations(const struct update *update, json_t *desired)
{
    if (json_equal(js_get(desired, "spec.tolerations"), js_get(update->wanted, "spec.tolerations")))
        return;
    JS_EACH (toleration, js_get(update->wanted, "spec.tolerations")) {
        json_t *known = find_toleration(desired, toleration);

        if (!known)
            js_append(desired, "spec.tolerations", toleration);
        else if (toleration == find_toleration(update->wanted, toleration))
            js_copy_fields(known, toleration, "tolerationSeconds");
    }
}

/* Gates of the host's own stay. While any is left, the pod's placement may narrow. */
static void update_gates(const struct update *update, json_t *desired)
{
    json_t *gates = json_array();

    if (!js_len(update->copy, "spec.schedulingGates"))
        return;
    JS_EACH (gate, js_get(update->copy, "spec.schedulingGates"))
        if (!was_sent(update, value_mark("gate", gate)) ||
            js_find(js_get(update->pod, "spec.schedulingGates"), "name", js_str(gate, "name")))
            json_array_append(gates, gate);
    js_set(desired, "spec.schedulingGates", gates);
    if (was_sent(update, placement_mark(update->pod)))
        return;
    json_object_update(js_ensure(desired, "spec.nodeSelector"),
                       js_get(update->wanted, "spec.nodeSelector"));
    if (js_get(update->wanted, "spec.affinity.nodeAffinity"))
        js_copy_fields(desired, update->wanted, "spec.affinity.nodeAffinity");
}

static void update_deadline(const struct update *update, json_t *desired)
{
    const char *path = "spec.activeDeadlineSeconds";

    if (js_int_or(update->wanted, path, INT64_MAX) < js_int_or(desired, path, INT64_MAX))
        js_copy_fields(desired, update->wanted, path);
}

static bool plan_patch(const struct update *update)
{
    const char *owned = COPY_METADATA " metadata.ownerReferences " MUTABLE_SPEC;
    json_t *desired = json_object();

    js_copy_fields(desired, update->copy, owned);
    copy_merge_metadata(desired, update->wanted);
    if (!obj_deleting(update->copy))
        drain_owners_set(update->syncer, desired, update->pod);
    update_images(update, desired);
    update_tolerations(update, desired);
    update_gates(update, desired);
    update_deadline(update, desired);
    return plan_update(update->plan, update->syncer->pods.host, update->copy, desired,
                       .owned = owned, .subject = update->pod, .optional = true);
}

/* What the host's LimitRange added stays. */
static json_t *resized(const struct update *update)
{
    json_t *desired = js_copy(update->copy);

    JS_EACH (container, pod_sized_containers(update->pod)) {
        const char *name = js_str(container, "name");
        json_t *target = js_find(pod_sized_containers(desired), "name", name);
        const json_t *wanted = js_find(pod_sized_containers(update->wanted), "name", name);

        if (js_get(container, "resources"))
            js_set(target, "resources",
                   js_merge_patch(js_get(target, "resources"), js_get(wanted, "resources")));
    }
    /* A host that dropped the field at the start would drop it again. */
    if (js_get(update->pod, "spec.resources") &&
        (js_get(desired, "spec.resources") ||
         discovery_minor(update->syncer->host->discovery) >= POD_RESIZE_SINCE))
        js_set(desired, "spec.resources",
               js_merge_patch(js_get(desired, "spec.resources"),
                              js_get(update->pod, "spec.resources")));
    return desired;
}

/* True while the copy lacks the pod's resources. */
static bool plan_resize(const struct update *update, const char **problem)
{
    const struct syncer *syncer = update->syncer;

    if (text_eq(obj_annotation(update->copy, ANNOTATION_SENT_RESOURCES),
                resources_mark(update->pod)))
        return false;
    if (syncer_is_leaving(syncer))
        return true;

    json_t *desired = resized(update);
    enum offer offer = discovery_offers(syncer->host->discovery, "pods/resize");
    if (offer == OFFER_YES) {
        if (!plan_update(update->plan, syncer->pods.host, update->copy, desired,
                         .subresource = "resize", .owned = CONTAINER_LISTS " spec.resources",
                         .subject = update->pod, .optional = true))
            return false;
        *problem = plan_refusal(update->plan, syncer->pods.host, obj_key(update->copy), "resize");
    } else if (diff_equal(desired, update->copy)) {
        return false;
    } else if (offer == OFFER_NO) {
        *problem = "The host cannot resize a running pod: it does not offer pods/resize";
        plan_warn(update->plan, update->pod, "ResizeInfeasible", "%s", *problem);
    } else {
        /* Until discovery has answered, what the pod says stands. */
        *problem =
            json_string_value(js_get(condition_find(update->pod, "PodResizePending"), "message"));
    }
    return true;
}

static bool plan_ephemeral_containers(const struct update *update)
{
    const char *path = "spec.ephemeralContainers";
    json_t *desired = json_object();

    js_copy_fields(desired, update->copy, path);
    JS_EACH (container, js_get(update->wanted, path)) {
        if (js_find(js_get(desired, path), "name", js_str(container, "name")))
            continue;

        const char *forbidden = pod_violations_text(pod_container_violations(
            update->syncer->config, container, scratch_printf("%s[%zu]", path, container_index)));
        if (forbidden)
            plan_warn(update->plan, update->pod, "Forbidden", "%s", forbidden);
        else
            js_append(desired, path, container);
    }
    return js_len(desired, path) > js_len(update->copy, path) &&
           plan_update(update->plan, update->syncer->pods.host, update->copy, desired,
                       .subresource = "ephemeralcontainers", .owned = path, .subject = update->pod,
                       .optional = true);
}

void pod_plan_update(struct plan *plan, const struct syncer *syncer, struct pod_facts *facts)
{
    const struct update update = {plan, syncer, facts->pod, facts->copy,
                                  pod_to_host(syncer, facts->pod)};
    const char *key = obj_key(facts->copy);
    bool is_live = !obj_deleting(facts->copy) && !pod_is_finished(facts->copy);
    bool resizing = is_live && plan_resize(&update, &facts->resize_problem);

    facts->spec_is_applied = false;
    /* A patch carries whole lists of containers, so it must not follow a resize in one plan. */
    if (resizing && !facts->resize_problem &&
        discovery_offers(syncer->host->discovery, "pods/resize") == OFFER_YES)
        return;
    pod_record_sent(update.wanted, facts->pod);
    obj_set_annotation(update.wanted, ANNOTATION_MOUNTED,
                       obj_annotation(facts->copy, ANNOTATION_MOUNTED));
    obj_set_annotation(update.wanted, ANNOTATION_PLACEMENT,
                       obj_annotation(facts->copy, ANNOTATION_PLACEMENT));
    if (resizing || !is_live)
        obj_set_annotation(update.wanted, ANNOTATION_SENT_RESOURCES,
                           obj_annotation(facts->copy, ANNOTATION_SENT_RESOURCES));

    bool patching = plan_patch(&update);
    if (patching && !plan_refusal(plan, syncer->pods.host, key, NULL))
        return;

    bool adding = is_live && plan_ephemeral_containers(&update);
    facts->spec_is_applied =
        !resizing && !patching && !adding && obj_deleting(facts->pod) == obj_deleting(facts->copy);
}
