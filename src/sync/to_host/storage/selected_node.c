#include "sync/to_host/storage/selected_node.h"

#include "model/binding.h"
#include "sync/from_host/nodes.h"
#include "sync/to_host/scheduling/schedulers.h"

/* A provisioner that takes the node away asks for another, and must not get the same one back. */
#define ANNOTATION_NODE_SENT NAMES_DOMAIN "/node-sent"

void selected_node_plan(struct plan *plan, const struct translation *translation, json_t *desired)
{
    const struct syncer *syncer = translation->syncer;
    const json_t *claim = translation->original, *copy = translation->stored;
    const char *node = obj_annotation(claim, SELECTED_NODE);
    bool is_bound = *js_str(copy, "spec.volumeName");

    if (!is_bound && obj_annotation(copy, SELECTED_NODE))
        return;
    obj_set_annotation(desired, ANNOTATION_NODE_SENT, NULL);
    if (is_bound || !node || obj_annotation(claim, ANNOTATION_NODE_SENT) ||
        !nodes_is_shown(syncer, node) || !schedulers_need_claim(syncer, obj_key(claim)))
        return;

    json_t *selected = js_pick(copy, "metadata.annotations");
    obj_set_annotation(selected, SELECTED_NODE, node);
    plan_update(plan, translation->to_host->pair.host, copy, selected,
                .owned = "metadata.annotations", .subject = claim);
    obj_set_annotation(desired, SELECTED_NODE, node);
    obj_set_annotation(desired, ANNOTATION_NODE_SENT, node);
}
