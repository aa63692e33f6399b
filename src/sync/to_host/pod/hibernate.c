#include "sync/to_host/pod/hibernate.h"

#include "model/pod.h"
#include "sync/copy.h"

#define ANNOTATION_HIBERNATED NAMES_DOMAIN "/hibernated"

bool hibernate_took(const json_t *copy)
{
    return obj_annotation(copy, ANNOTATION_HIBERNATED) != NULL;
}

bool hibernate_plan(struct plan *plan, const struct syncer *syncer, const json_t *pod,
                    const json_t *copy)
{
    if (!pod || obj_deleting(pod) || pod_is_finished(pod) || (copy && !copy_is_of(copy, pod)))
        return false;
    if (obj_deleting(copy))
        return hibernate_took(copy);
    if (!syncer->is_hibernating || !copy)
        return syncer->is_hibernating;
    /* A pod that runs to its end could not be started again. */
    if (pod_is_finished(copy) || text_among(js_str(pod, "spec.restartPolicy"), "Never OnFailure"))
        return false;

    json_t *marked = js_copy(copy);
    obj_set_annotation(marked, ANNOTATION_HIBERNATED, "true");
    if (!plan_update(plan, syncer->pods.host, copy, marked, .owned = "metadata.annotations",
                     .subject = pod))
        plan_delete(plan, syncer->pods.host, copy, .subject = pod);
    return true;
}
