#include "inspect/routine.h"

#include <string.h>

#define ANNOTATION "metadata.annotations."

/* A path matches by its start and its end. */
static const struct {
    const char *kinds, *start, *end;
} routines[] = {
    {"Node", "status.conditions[", "].lastHeartbeatTime"},
    {"Node", "status.volumes", ""},
    /* Leases, as older programs keep them. */
    {"ConfigMap Endpoints", ANNOTATION "control-plane.alpha.kubernetes.io/leader", ""},
    {"Endpoints EndpointSlice", ANNOTATION "endpoints.kubernetes.io/last-change-trigger-time", ""},
    {"Deployment DaemonSet StatefulSet", "spec.template.", "kubectl.kubernetes.io/restartedAt"},
    {"CronJob", "status.last", "Time"},
    /* Admission charges these, and a controller settles them. */
    {"ResourceQuota", "status.used.", ""},
    {"PodDisruptionBudget", "status.disrupt", ""},
    {"PodDisruptionBudget", "status.conditions[DisruptionAllowed]", ""},
};

bool routine_is_kind(const char *id)
{
    return text_among(id, "events events.events.k8s.io") || text_ends(id, ".coordination.k8s.io");
}

bool routine_covers(const json_t *object, const struct change *change)
{
    const char *path = changes_path(change->at);

    for (size_t i = 0; i < COUNT(routines); i++)
        if (text_starts(path, routines[i].start) && text_ends(path, routines[i].end) &&
            text_among(js_str(object, "kind"), routines[i].kinds))
            return true;
    return false;
}

bool routine_is_count(const struct change *change)
{
    const char *key = change->at->key;

    return json_is_integer(change->before) && text_starts(changes_path(change->at), "status.") &&
           (strcasestr(key, "replicas") || strcasestr(key, "number") ||
            text_among(key, "active ready terminating"));
}
