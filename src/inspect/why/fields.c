/* Where a pod's copy differs from it, beyond what sublet translates. Events say so too, but only
 * for an hour, and only of what was dropped. */
#include "contract/own_objects.h"
#include "inspect/why/inquiry.h"
#include "model/pod.h"
#include "reconcile/diff.h"
#include "sync/to_host/scheduling/steering.h"

#include <string.h>

#define TRANSLATED                                                                                 \
    "affinity automountServiceAccountToken containers dnsConfig dnsPolicy enableServiceLinks "     \
    "ephemeralContainers hostAliases hostname hostnameOverride imagePullSecrets initContainers "   \
    "nodeName overhead preemptionPolicy priority priorityClassName resourceClaims "                \
    "schedulingGates serviceAccount serviceAccountName setHostnameAsFQDN subdomain tolerations "   \
    "topologySpreadConstraints volumes"
#define TRANSLATED_IN_CONTAINER "env envFrom volumeMounts"

struct comparison {
    struct inquiry *inquiry;
    const json_t *pod;
    const char *prefix;
};

static void note_dropped(const struct comparison *it, const char *path)
{
    inquiry_note(it->inquiry, it->pod, "FieldDropped", scratch_printf("the host dropped %s", path),
                 NULL);
}

/* A command line or a probe's header may hold a secret. */
static bool may_be_shown(const char *path)
{
    return text_starts(path, "resources") || text_starts(path, "nodeSelector") ||
           text_among(path, "image imagePullPolicy runtimeClassName");
}

/* `have` is the copy's. A host adds many defaults, of which few are worth a line. */
static bool note_difference(void *arg, const struct difference *difference)
{
    const struct comparison *it = arg;
    const char *inner = difference_path(difference);
    const char *path = scratch_printf("%s.%s", it->prefix, inner);

    if (!difference->have)
        note_dropped(it, path);
    else if (may_be_shown(inner))
        inquiry_note(it->inquiry, it->pod, "FieldRewritten",
                     scratch_printf("the host set %s to %s", path, js_dump(difference->have)),
                     NULL);
    else if (difference->want)
        inquiry_note(it->inquiry, it->pod, "FieldRewritten",
                     scratch_printf("the host rewrote %s", path), NULL);
    return true;
}

static void compare(struct comparison it, const json_t *original, const json_t *copy,
                    const char *translated)
{
    json_t *want = js_copy(original), *have = js_copy(copy);

    js_del_fields(want, translated);
    js_del_fields(have, translated);
    diff_settle(have, want, "", note_difference, &it);
}

static void compare_grants(const struct comparison *it, const json_t *copy)
{
    if (*js_str(it->pod, "spec.priorityClassName") && !*js_str(copy, "spec.priorityClassName"))
        inquiry_note(it->inquiry, it->pod, "FieldIgnored",
                     "spec.priorityClassName has no effect on the host",
                     "ask the host's administrator to list the class in pods.priorityClasses");
    JS_EACH (toleration, js_get(it->pod, "spec.tolerations")) {
        const char *key = js_str(toleration, "key");

        /* Controllers add Kubernetes' own. */
        if (!text_starts(key, "node.kubernetes.io/") &&
            !js_find(js_get(copy, "spec.tolerations"), "key", key))
            inquiry_note(it->inquiry, it->pod, "FieldIgnored",
                         scratch_printf("the toleration of %s has no effect on the host",
                                        *key ? key : "every taint"),
                         "ask the host's administrator to list it in isolation.pods.tolerations");
    }
}

/* What sublet's own LimitRange fills in is no fault. Only a tenant that runs as a pod has one. */
static json_t *with_default_requests(const struct inquiry *inquiry, const json_t *container,
                                     const json_t *kept, const json_t *copy)
{
    const struct why_query own = {&RES_LIMIT_RANGES, true, .namespace = obj_namespace(copy),
                                  OWN_NAME};
    json_t *filled = js_copy(container);

    if (obj_annotation(copy, "kubernetes.io/limit-ranger") &&
        js_find(js_get(copy, "metadata.ownerReferences"), "name", OWN_RUNNING))
        JS_EACH (requests, js_select(inquiry_list(inquiry, own), "[].spec.limits[].defaultRequest"))
            JS_EACH_KEY (resource, amount, requests)
                if (!js_entry(container, "resources.requests", resource) &&
                    json_equal(amount, js_entry(kept, "resources.requests", resource)))
                    js_set_entry(filled, "resources.requests", resource, amount);
    return filled;
}

void inquire_fields(struct inquiry *inquiry, const json_t *pod, const json_t *copy)
{
    struct comparison it = {inquiry, pod, "spec"};

    compare(it, js_get(pod, "spec"), js_get(copy, "spec"),
            obj_annotation(copy, ANNOTATION_PLACEMENT) ? TRANSLATED " nodeSelector schedulerName"
                                                       : TRANSLATED);
    compare_grants(&it, copy);
    JS_EACH (volume, js_get(pod, "spec.volumes")) {
        const json_t *kept = js_find(js_get(copy, "spec.volumes"), "name", js_str(volume, "name"));

        /* A source that the host does not know becomes the default one. */
        if (!kept || (js_get(kept, "emptyDir") && !js_get(volume, "emptyDir")))
            note_dropped(&it, scratch_printf("spec.volumes[%s]", js_str(volume, "name")));
    }
    for (const char *lists = "initContainers containers", *list; (list = text_next(&lists, ' '));) {
        JS_EACH (container, js_get(js_get(pod, "spec"), list)) {
            const char *name = js_str(container, "name");
            const json_t *kept = js_find(pod_containers(copy), "name", name);

            it.prefix = scratch_printf("spec.%s[%s]", list, name);
            if (kept)
                compare(it, with_default_requests(inquiry, container, kept, copy), kept,
                        TRANSLATED_IN_CONTAINER);
            else
                note_dropped(&it, it.prefix);
        }
    }
}
