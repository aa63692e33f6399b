#include "inspect/why/inquiry.h"

#include "base/int.h"
#include "model/condition.h"

#include <string.h>

/* Events that say how the copy differs, and that stop nothing by themselves. */
#define NOTE_REASONS                                                                               \
    "FieldDropped FieldIgnored AnnotationDropped Narrowed ResizeInfeasible WriteConflict"

/* Causes that pass by themselves, or that only follow from another. */
#define LESSER_REASONS                                                                             \
    "Starting Terminating Pending NotSynced NotScheduled Initializing BackoffLimitExceeded"

enum {
    MAX_DEPTH = 4,
    MAX_ENTRIES = 8,
    MAX_MESSAGE = 600,
};

const char *inquiry_name(const json_t *object)
{
    return scratch_printf("%s/%s", text_lower(js_str(object, "kind")), obj_name(object));
}

static void add_entry(const struct inquiry *inquiry, json_t *entries, const json_t *object,
                      const char *reason, const char *message, const char *remedy)
{
    json_t *entry = json_object();

    message = text_cut(message, MAX_MESSAGE);
    JS_EACH (earlier, entries) {
        if (js_is(earlier, "message", message)) {
            if (!js_is(earlier, "object", inquiry_name(object)))
                js_set_int(earlier, "count", js_int(earlier, "count") + inquiry->count);
            return;
        }
    }
    js_set_str(entry, "object", inquiry_name(object));
    js_set_int(entry, "count", inquiry->count);
    js_set_str(entry, "reason", reason);
    js_set_str(entry, "message", message);
    remedy = remedy ? remedy : remedy_for(reason, message);
    js_set_str(entry, "remedy",
               inquiry->source->host_namespace ? remedy
                                               : text_replace(remedy, "the host", "the cluster"));
    js_set_str(entry, "hostObject", inquiry->copy);
    if (js_len(entries, "") < MAX_ENTRIES)
        json_array_append(entries, entry);
}

void inquiry_cause(struct inquiry *inquiry, const json_t *object, const char *reason,
                   const char *message, const char *remedy)
{
    add_entry(inquiry, inquiry->causes, object, reason, message, remedy);
}

void inquiry_note(struct inquiry *inquiry, const json_t *object, const char *reason,
                  const char *message, const char *remedy)
{
    add_entry(inquiry, inquiry->notes, object, reason, message, remedy);
}

json_t *inquiry_list(const struct inquiry *inquiry, struct why_query query)
{
    return inquiry->source->list(inquiry->source->arg, &query);
}

static bool is_warning_about(const json_t *event, const void *object)
{
    return js_is(event, "type", "Warning") && js_is(event, "involvedObject.uid", obj_uid(object));
}

static int64_t last_seen(const json_t *event)
{
    return int_max(
        js_time(event, "metadata.creationTimestamp"),
        int_max(js_time(event, "lastTimestamp"), js_time(event, "series.lastObservedTime")));
}

/* Within one second, names tell the order. */
static int latest_first(const json_t *a, const json_t *b, void *arg UNUSED)
{
    int order = int_compare(last_seen(b), last_seen(a));

    return order ? order : strcmp(obj_name(b), obj_name(a));
}

json_t *inquiry_warnings(const struct inquiry *inquiry, const json_t *object)
{
    json_t *warnings = inquiry_list(
        inquiry,
        (struct why_query){&RES_EVENTS, .namespace = obj_namespace(object),
                           .keep = is_warning_about, .arg = object,
                           .fields = scratch_printf("involvedObject.uid=%s", obj_uid(object))});

    js_sort(warnings, latest_first, NULL);
    return warnings;
}

const json_t *inquiry_warning(const json_t *warnings, const char *reasons)
{
    JS_EACH (event, warnings)
        if (reasons ? text_among(js_str(event, "reason"), reasons)
                    : !text_among(js_str(event, "reason"), NOTE_REASONS))
            return event;
    return NULL;
}

bool inquiry_blame(struct inquiry *inquiry, const json_t *object, const json_t *report)
{
    const char *reason = js_str(report, "reason"), *message = js_str(report, "message");

    if (!*reason)
        reason = js_str(report, "type");
    if (text_eq(reason, "HostRefused"))
        message = scratch_printf("the host refuses it: %s", message);
    if (report)
        inquiry_cause(inquiry, object, reason, *message ? message : reason, NULL);
    return report != NULL;
}

bool inquiry_is_missing(struct inquiry *inquiry, const json_t *user,
                        const struct resource *resource, const char *name)
{
    struct why_query query = {resource, .metadata_only = true, .namespace = obj_namespace(user),
                              .name = name};
    const json_t *found = inquiry_list(inquiry, query);

    if (!found || js_len(found, ""))
        return false;
    query.name = NULL;

    const json_t *others = js_select(inquiry_list(inquiry, query), "[].metadata.name");
    inquiry_cause(inquiry, user, "MissingReference",
                  scratch_printf("%s %s does not exist", resource->kind, name),
                  scratch_printf("%s%s",
                                 resource == &RES_STORAGE_CLASSES
                                     ? "make the claim again with a class that "
                                       "`kubectl get storageclass` lists"
                                     : "create it in the same namespace, or correct the name",
                                 near_suggestion(name, others)));
    return true;
}

static struct verdict inquire_claim(struct inquiry *inquiry, const json_t *claim)
{
    const char *class_name = js_str(claim, "spec.storageClassName");
    const char *phase = js_str(claim, "status.phase");

    if (text_eq(phase, "Bound"))
        return (struct verdict){true, "bound"};

    bool explained =
        (*class_name && inquiry_is_missing(inquiry, claim, &RES_STORAGE_CLASSES, class_name)) ||
        inquiry_blame(inquiry, claim, inquiry_warning(inquiry_warnings(inquiry, claim), NULL));
    const json_t *class = json_array_get(
        inquiry_list(inquiry, (struct why_query){&RES_STORAGE_CLASSES, .name = class_name}), 0);

    if (!explained && !*class_name)
        inquiry_cause(inquiry, claim, "NoStorageClass",
                      "it names no StorageClass, and there is no default",
                      "set spec.storageClassName to one that `kubectl get storageclass` lists");
    else if (!explained && js_is(class, "volumeBindingMode", "WaitForFirstConsumer") &&
             !obj_annotation(claim, "volume.kubernetes.io/selected-node"))
        inquiry_cause(inquiry, claim, "WaitForFirstConsumer",
                      "its class makes a volume only once a pod that uses it has a node",
                      "start such a pod");
    else if (!explained)
        inquiry_cause(inquiry, claim, "Unbound",
                      scratch_printf("no volume of class %s has been made for it yet", class_name),
                      "wait, or ask the host's administrator whether that provisioner runs");
    return (struct verdict){false, "not bound"};
}

void inquiry_blame_finalizers(struct inquiry *inquiry, const json_t *object)
{
    JS_EACH (finalizer, js_get(object, "metadata.finalizers"))
        inquiry_cause(inquiry, object, "Finalizer",
                      scratch_printf("the finalizer %s holds it", js_str(finalizer, "")), NULL);
}

static struct verdict inquire_deletion(struct inquiry *inquiry, const json_t *object)
{
    bool is_namespace = js_is(object, "kind", "Namespace");

    JS_EACH (condition, is_namespace ? js_get(object, "status.conditions") : NULL)
        if (js_is(condition, "status", "True"))
            inquiry_blame(inquiry, object, condition);
    inquiry_blame_finalizers(inquiry, object);
    return (struct verdict){false, "being deleted"};
}

/* A kind that is not known here: what it says of itself, and the workloads that it controls. */
static struct verdict inquire_other(struct inquiry *inquiry, const json_t *object)
{
    const struct resource *const workloads[] = {&RES_DEPLOYMENTS, &RES_STATEFUL_SETS,
                                                &RES_DAEMON_SETS, &RES_JOBS, &RES_PODS};
    size_t before = js_len(inquiry->causes, "");
    bool says_ready = false;

    JS_EACH (condition, js_get(object, "status.conditions")) {
        if (!text_among(js_str(condition, "type"),
                        "Ready Available Established Accepted Programmed ScalingActive"))
            continue;
        says_ready |= js_is(condition, "status", "True");
        if (!js_is(condition, "status", "True"))
            inquiry_blame(inquiry, object, condition);
    }
    if (says_ready && js_len(inquiry->causes, "") == before)
        return (struct verdict){true, "ready"};
    for (size_t i = 0; i < COUNT(workloads); i++)
        JS_EACH (child, inquiry_children(inquiry, object, workloads[i]))
            inquire(inquiry, child);
    if (js_is(object, "kind", "Ingress") && js_len(object, "status.loadBalancer.ingress"))
        return (struct verdict){true, "ready"};
    inquiry_blame(inquiry, object, inquiry_warning(inquiry_warnings(inquiry, object), NULL));
    if (js_is(object, "kind", "Ingress") && js_len(inquiry->causes, "") == before)
        inquiry_cause(inquiry, object, "NoAddress", "no controller on the host has taken it up",
                      "set spec.ingressClassName to one that `kubectl get ingressclass` lists");
    return js_len(inquiry->causes, "") == before ? (struct verdict){true, "reporting no problem"}
                                                 : (struct verdict){false, "not ready"};
}

static struct verdict dispatch(struct inquiry *inquiry, const json_t *object)
{
    const char *kind = js_str(object, "kind");

    /* The group of a custom resource must contain a dot. */
    if (strchr(js_str(object, "apiVersion"), '.'))
        kind = "";
    if (text_eq(kind, "Pod"))
        return inquire_pod(inquiry, object);
    if (obj_deleting(object))
        return inquire_deletion(inquiry, object);
    if (text_among(kind, "Deployment ReplicaSet ReplicationController StatefulSet DaemonSet"))
        return inquire_replicas(inquiry, object);
    if (text_eq(kind, "Job"))
        return inquire_job(inquiry, object);
    if (text_eq(kind, "CronJob"))
        return inquire_cron_job(inquiry, object);
    if (text_eq(kind, "Service"))
        return inquire_service(inquiry, object);
    if (text_eq(kind, "PersistentVolumeClaim"))
        return inquire_claim(inquiry, object);
    return inquire_other(inquiry, object);
}

struct verdict inquire(struct inquiry *inquiry, const json_t *object)
{
    struct inquiry inner = *inquiry;

    /* Owners can form a ring. */
    if (++inner.depth > MAX_DEPTH)
        return (struct verdict){true, ""};
    inner.copy = NULL;

    struct verdict verdict = dispatch(&inner, object);
    /* Comparing a pod with its copy may have said the same already. */
    const json_t *compared = inner.copy ? js_copy(inner.notes) : NULL;
    JS_EACH (event, inquiry_warnings(&inner, object))
        if (text_among(js_str(event, "reason"), NOTE_REASONS) &&
            !js_find(compared, "reason", js_str(event, "reason")))
            inquiry_note(&inner, object, js_str(event, "reason"), js_str(event, "message"), NULL);
    return verdict;
}

static int lesser_last(const json_t *a, const json_t *b, void *arg UNUSED)
{
    return text_among(js_str(a, "reason"), LESSER_REASONS) -
           text_among(js_str(b, "reason"), LESSER_REASONS);
}

json_t *why_diagnose(const struct why_source *source, const json_t *object)
{
    struct inquiry inquiry = {source, json_array(), json_array(), 1};
    struct verdict verdict = inquire(&inquiry, object);

    js_sort(inquiry.causes, lesser_last, NULL);
    return json_pack("{so so sb so so so}", "object", js_string(inquiry_name(object)), "namespace",
                     js_string(obj_namespace(object)), "ready", verdict.ready, "summary",
                     js_string(verdict.summary), "causes", inquiry.causes, "notes", inquiry.notes);
}
