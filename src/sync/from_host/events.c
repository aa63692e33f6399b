/* Shows the host's Events about copies on their originals. */
#include "base/digest.h"
#include "base/int.h"
#include "model/pod.h"
#include "sync/copy.h"
#include "sync/kinds.h"
#include "sync/messages.h"
#include "sync/to_host/scheduling/schedulers.h"
#include "sync/to_host/storage/rebind.h"
#include "sync/to_host/tokens.h"

#include <string.h>

#define ANNOTATION_DIGEST NAMES_DOMAIN "/digest"
#define CHANGING "count lastTimestamp series message"
#define FIXED                                                                                      \
    "type reason action source firstTimestamp eventTime reportingComponent reportingInstance"

/* The tenant forgets an Event after an hour, and must not then be given it again. */
#define TOO_OLD (50 * MINUTE)
/* An Event can arrive before the object that it is about. */
#define WAIT_LIMIT (10 * SECOND)
enum {
    MAX_NAME = 253,
    MAX_MESSAGE = 1024
};

static struct cache *from_host_events(const struct syncer *syncer)
{
    return cluster_cache_with(
        syncer->tenant, &RES_EVENTS,
        (struct cache_options){.metadata_only = true, .label_selector = LABEL_FROM_HOST});
}

static int64_t last_seen(const json_t *event)
{
    const char *fields = "metadata.creationTimestamp lastTimestamp series.lastObservedTime";
    int64_t latest = 0;

    for (const char *field; (field = text_next(&fields, ' '));)
        latest = int_max(latest, js_time(event, field));
    return latest;
}

static bool is_about_earlier_holder(const json_t *event, const json_t *copy)
{
    const json_t *since =
        json_object_get(js_get(copy, "metadata.annotations"), ANNOTATION_REBOUND_AT);

    return since && last_seen(event) <= js_time(since, "");
}

static bool is_about_hidden_container(const json_t *event, const json_t *original)
{
    const char *name = strchr(js_str(event, "involvedObject.fieldPath"), '{');

    return name && js_is(original, "kind", "Pod") &&
           !js_find(pod_containers(original), "name",
                    scratch_strndup(name + 1, strcspn(name + 1, "}")));
}

/* A scheduler in the tenant has said so already. */
static bool repeats_binding(const struct syncer *syncer, const json_t *event,
                            const json_t *original)
{
    return js_is(event, "reason", "Scheduled") && js_is(original, "kind", "Pod") &&
           schedulers_is_tenants(syncer->config, original);
}

/* The host's suffix is a time, and listing by name keeps the Events of one second in order. */
static const char *name_in_tenant(const json_t *event, const json_t *original)
{
    const char *dot = strrchr(obj_name(event), '.');
    const char *suffix = dot && strlen(dot) <= 20 ? dot + 1 : digest_text(16, obj_uid(event), NULL);
    bool fits = strlen(obj_name(original)) + 1 + strlen(suffix) <= MAX_NAME;

    return scratch_printf("%s.%s", fits ? obj_name(original) : obj_uid(original), suffix);
}

static json_t *to_tenant(const struct syncer *syncer, const json_t *event, const json_t *copy,
                         const json_t *original)
{
    json_t *shown = obj_new(&RES_EVENTS, obj_namespace(original), name_in_tenant(event, original));
    const char *message = message_to_tenant(syncer, js_str(event, "message"), original);

    js_copy_fields(shown, event, FIXED " " CHANGING);
    js_set_str(shown, "message",
               text_cut(text_replace(message, obj_uid(copy), obj_uid(original)), MAX_MESSAGE));
    js_set(shown, "involvedObject", obj_reference(original));
    js_copy_fields(shown, event, "involvedObject.fieldPath");
    obj_set_annotation(shown, ANNOTATION_DIGEST, digest_text(10, js_dump(shown), NULL));
    obj_set_label(shown, LABEL_FROM_HOST, "true");
    return shown;
}

static void plan_shown(struct plan *plan, const struct syncer *syncer, json_t *wanted)
{
    struct cache *cache = from_host_events(syncer);
    const json_t *shown = cache_get(cache, obj_key(wanted));

    if (!shown)
        plan_create(plan, cache, wanted, .silent = true);
    else if (!text_eq(obj_annotation(shown, ANNOTATION_DIGEST),
                      obj_annotation(wanted, ANNOTATION_DIGEST)))
        /* Only its metadata is cached, so unchanged fields are sent too, and are no fight. */
        plan_update(plan, cache, shown, wanted, .owned = "metadata.annotations " CHANGING,
                    .shared = true, .silent = true);
}

/* A kubelet's last Events may come after the pod has gone, and after a namesake has come. */
static const json_t *find(const struct cache *cache, const char *key, const char *uid)
{
    const json_t *object = cache_get(cache, key);

    if (!text_eq(cache_resource(cache)->kind, RES_PODS.kind) || text_eq(obj_uid(object), uid))
        return object;

    const json_t *gone = cache_get_deleted(cache, key);
    return gone && text_eq(obj_uid(gone), uid) ? gone : object;
}

static void plan_host_event(struct plan *plan, void *context, const char *key)
{
    const struct syncer *syncer = context;
    const json_t *event = cache_get(cluster_cache(syncer->host, &RES_EVENTS), key);
    const struct pair *pair = map_get(&syncer->pairs, js_str(event, "involvedObject.kind"));
    int64_t age = plan->now - last_seen(event);

    if (!pair || age > TOO_OLD)
        return;

    const char *uid = js_str(event, "involvedObject.uid");
    const json_t *copy = find(
        pair->host, key_join(syncer->host->namespace, js_str(event, "involvedObject.name")), uid);
    if (!copy || cache_state(pair->tenant) == CACHE_LOADING) {
        if (age < WAIT_LIMIT || cache_state(pair->host) == CACHE_LOADING ||
            cache_state(pair->tenant) == CACHE_LOADING)
            plan_again_at(plan, plan->now + SECOND);
        return;
    }

    const char *origin = copy_origin(syncer, copy);
    const json_t *original =
        origin ? find(pair->tenant, origin, obj_annotation(copy, ANNOTATION_UID)) : NULL;
    const json_t *namespace = cache_get(syncer->namespaces, obj_namespace(original));
    if (copy_is_of(copy, original) && (!*uid || text_eq(uid, obj_uid(copy))) &&
        !is_about_hidden_container(event, original) && !is_about_earlier_holder(event, copy) &&
        !repeats_binding(syncer, event, original) &&
        !tokens_are_missed_in(syncer, event, original) && !obj_deleting(namespace) &&
        (namespace || cache_has(pair->tenant, origin)))
        plan_shown(plan, syncer, to_tenant(syncer, event, copy, original));
}

void events_start(struct syncer *syncer)
{
    struct reconciler *events =
        reconciler_new(syncer->executor, "sublet/events", plan_host_event, syncer);

    cache_remember_deleted(syncer->pods.tenant);
    reconciler_watch(events, cluster_cache(syncer->host, &RES_EVENTS), NULL);
    reconciler_needs(events, from_host_events(syncer));
    reconciler_needs(events, syncer->namespaces);
    reconciler_needs(events, syncer->pods.tenant);
    reconciler_needs(events, syncer->pods.host);
}
