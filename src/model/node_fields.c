#include "model/node_fields.h"

#include "contract/names.h"
#include "kube/object.h"
#include "kube/well_known.h"

#include <string.h>

#define ANNOTATION_IS_STAND_IN NAMES_DOMAIN "/stand-in"
#define ANNOTATION_HOST_FIELDS NAMES_DOMAIN "/host-fields"
#define CORDON "cordon"
/* Admission puts the first on every new Node, and the second follows the cordon. */
#define DERIVED_TAINTS "node.kubernetes.io/not-ready:NoSchedule " CORDON_TAINT ":NoSchedule"

bool node_is_stand_in(const json_t *node)
{
    return obj_annotation(node, ANNOTATION_IS_STAND_IN) != NULL;
}

/* A stand-in without a record is from a release that kept nothing of the tenant's. */
static bool is_own(const json_t *node, const char *field)
{
    const char *record = obj_annotation(node, ANNOTATION_HOST_FIELDS);

    return record && !text_among(field, record);
}

static const char *taint_field(const json_t *taint)
{
    return scratch_printf("%s:%s", js_str(taint, "key"), js_str(taint, "effect"));
}

static const char *condition_field(const json_t *condition)
{
    return scratch_printf("condition=%s", js_str(condition, "type"));
}

static bool owns_taint(const json_t *node, const json_t *taint)
{
    return is_own(node, taint_field(taint)) && !text_among(taint_field(taint), DERIVED_TAINTS);
}

static bool owns_cordon(const json_t *node)
{
    return js_bool(node, "spec.unschedulable") && is_own(node, CORDON);
}

static json_t *cordon_taint(void)
{
    return json_pack("{ss ss}", "key", CORDON_TAINT, "effect", "NoSchedule");
}

json_t *node_own_labels(const json_t *node)
{
    const char *copied = obj_annotation(node, ANNOTATION_SENT_LABELS);
    json_t *labels = json_object();

    JS_EACH_KEY (key, value, js_get(node, "metadata.labels"))
        if (!(copied && text_among(key, copied)) && !names_is_reserved(key))
            json_object_set(labels, key, value);
    return labels;
}

bool node_owns_resource(const json_t *node, const char *name)
{
    return strchr(name, '/') && js_entry(node, "status.capacity", name) && is_own(node, name);
}

json_t *node_own_taints(const json_t *node)
{
    json_t *taints = json_array();

    JS_EACH (taint, js_get(node, "spec.taints"))
        if (!node_is_stand_in(node) || owns_taint(node, taint))
            json_array_append(taints, taint);
    if (owns_cordon(node))
        json_array_append(taints, cordon_taint());
    return taints;
}

bool node_has_own_fields(const json_t *node)
{
    JS_EACH_KEY (name, amount, js_get(node, "status.capacity"))
        if (node_owns_resource(node, name))
            return true;
    return js_len(node_own_labels(node), "") || js_len(node_own_taints(node), "");
}

static const char *host_fields(const json_t *node, const json_t *wanted)
{
    json_t *fields = json_array();

    /* The tenant's cordon outlasts one that the host adds. */
    if (js_bool(wanted, "spec.unschedulable") && !owns_cordon(node))
        js_add_str(fields, CORDON);
    JS_EACH (taint, js_get(wanted, "spec.taints"))
        js_add_str(fields, taint_field(taint));
    JS_EACH (name, js_keys(js_get(wanted, "status.capacity")))
        if (strchr(js_str(name, ""), '/'))
            json_array_append(fields, name);
    JS_EACH (condition, js_get(wanted, "status.conditions"))
        js_add_str(fields, condition_field(condition));
    return js_join(fields, " ");
}

/* In the stored order, so that a taint that the tenant puts first causes no write. */
static void merge_taints(json_t *merged, const json_t *node, const json_t *wanted)
{
    json_t *left = json_object();

    if (owns_cordon(node))
        json_object_set(left, taint_field(cordon_taint()), cordon_taint());
    JS_EACH (taint, js_get(wanted, "spec.taints"))
        json_object_set(left, taint_field(taint), taint);

    js_del(merged, "spec.taints");
    JS_EACH (taint, js_get(node, "spec.taints")) {
        json_t *current = json_object_get(left, taint_field(taint));

        if (current || owns_taint(node, taint))
            js_append(merged, "spec.taints", current ? current : taint);
        json_object_del(left, taint_field(taint));
    }
    JS_EACH_KEY (field, taint, left)
        js_append(merged, "spec.taints", taint);
}

/* As a kubelet does, it makes all of an extended resource allocatable. */
static void merge_status(json_t *merged, const json_t *node, const json_t *wanted)
{
    js_copy_fields(merged, wanted, "status.capacity status.allocatable status.conditions");
    JS_EACH_KEY (name, amount, js_get(node, "status.capacity")) {
        if (node_owns_resource(node, name) && !js_entry(wanted, "status.capacity", name)) {
            js_set_entry(merged, "status.capacity", name, amount);
            js_set_entry(merged, "status.allocatable", name, amount);
        }
    }
    JS_EACH (condition, js_get(node, "status.conditions"))
        if (is_own(node, condition_field(condition)) &&
            !js_find(js_get(wanted, "status.conditions"), "type", js_str(condition, "type")))
            js_append(merged, "status.conditions", condition);
}

json_t *node_merge(const json_t *node, json_t *wanted)
{
    json_t *merged = js_merge_patch(node, js_pick(wanted, "status"));
    bool is_cordoned = owns_cordon(node) || js_bool(wanted, "spec.unschedulable");

    obj_set_annotation(wanted, ANNOTATION_IS_STAND_IN, "true");
    obj_set_annotation(wanted, ANNOTATION_HOST_FIELDS, host_fields(node, wanted));
    js_set(merged, "spec.unschedulable", is_cordoned ? json_true() : NULL);
    merge_taints(merged, node, wanted);
    merge_status(merged, node, wanted);
    return merged;
}
