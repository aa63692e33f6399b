#include "sync/to_host/storage/class_probes.h"

#include "model/binding.h"
#include "sync/copy.h"
#include "sync/copy_plan.h"
#include "sync/from_host/stand_in.h"

#define ROLE "class-probe"
#define WAIT_LIMIT (10 * SECOND)

static json_t *new_probe(const struct to_host *claims, const char *class)
{
    return copy_new_generated(claims->syncer, &RES_CLAIMS, key_join("default", class), ROLE);
}

/* The class that `claim` is the probe for, or NULL. */
static const char *probed_class(const struct to_host *claims, const json_t *claim)
{
    const char *key = names_origin(claims->syncer->name, claim);

    return key && text_eq(obj_annotation(claim, ANNOTATION_ROLE), ROLE) ? key_name(key) : NULL;
}

/* By the name of its volume: annotations.allow could let a tenant set the mark. */
static void index_provisioned(const json_t *claim, json_t *values)
{
    if (js_is(claim, "spec.volumeName", scratch_printf(VOLUME_PREFIX "%s", obj_uid(claim))) &&
        binding_class(claim))
        json_array_append(values, js_string(binding_class(claim)));
}

static void index_unbound(const json_t *claim, json_t *values)
{
    if (binding_class(claim) && !js_is(claim, "status.phase", "Bound"))
        json_array_append(values, js_string(binding_class(claim)));
}

static json_t *unbound_keys(const struct to_host *claims, const char *class)
{
    return cache_index_keys(cache_index(claims->pair.tenant, index_unbound), class);
}

/* A probe goes before the claim comes, since the host's quota may have room for only one. */
enum probe_answer class_probes_answer(struct plan *plan, const struct to_host *claims,
                                      const char *class)
{
    struct cache *host = claims->pair.host;
    const char *key = obj_key(new_probe(claims, class));
    const json_t *probe = cache_get(host, key);
    int64_t deadline = js_time(probe, "metadata.creationTimestamp") + WAIT_LIMIT;

    if (!*class)
        return PROBE_NOT_MADE;
    if (cache_index_count(cache_index(host, index_provisioned), class) ||
        (!probe && obj_annotation(cache_get_deleted(host, key), WANTED_PROVISIONER)))
        return PROBE_PROVISIONED;
    if (!probe)
        return PROBE_NOT_MADE;
    if (obj_annotation(probe, WANTED_PROVISIONER) && (obj_deleting(probe) || plan->now >= deadline))
        return PROBE_PROVISIONED;
    if (plan->now >= deadline)
        return PROBE_UNANSWERED;
    plan_again_at(plan, deadline);
    return PROBE_PENDING;
}

void class_probes_plan(struct plan *plan, const struct to_host *claims, const json_t *claim)
{
    json_t *probe = new_probe(claims, binding_class(claim));

    js_copy_fields(probe, claim, "spec.accessModes spec.resources");
    js_set_str(probe, "spec.storageClassName", binding_class(claim));
    js_set(probe, "spec.selector.matchExpressions",
           json_pack("[{ss ss} {ss ss}]", "key", LABEL_TENANT, "operator", "Exists", "key",
                     LABEL_TENANT, "operator", "DoesNotExist"));
    js_set(probe, "spec.dataSourceRef",
           json_pack("{ss ss ss}", "apiGroup", NAMES_DOMAIN, "kind", "Nothing", "name", ROLE));
    /* Or a class that waits for a claim's first pod would never answer. */
    obj_set_annotation(probe, SELECTED_NODE, ROLE "." NAMES_DOMAIN);
    plan_create(plan, claims->pair.host, probe, .subject = claim);
}

static bool is_awaited(const struct to_host *claims, const char *class)
{
    JS_EACH (key, unbound_keys(claims, class))
        if (!to_host_copy_of(claims, cache_get(claims->pair.tenant, js_str(key, ""))))
            return true;
    return false;
}

static void plan_probe(struct plan *plan, void *context, const char *class)
{
    const struct to_host *claims = context;
    const json_t *probe = cache_get(claims->pair.host, obj_key(new_probe(claims, class)));

    if (probe && (obj_annotation(probe, WANTED_PROVISIONER) || !is_awaited(claims, class)))
        copy_plan(plan, claims->syncer, claims->pair.host, probe, NULL, "", NULL);
}

static void on_claim(struct reconciler *probes, void *context UNUSED, struct cache_event *event)
{
    const char *class = binding_class(cache_event_object(event));

    if (class && *class)
        reconciler_enqueue(probes, class);
}

static void on_probe(struct reconciler *reconciler, void *claims, struct cache_event *event)
{
    const char *class = probed_class(claims, cache_event_object(event));

    if (class)
        reconciler_enqueue_all(reconciler, unbound_keys(claims, class));
}

void class_probes_start(struct to_host *claims)
{
    struct reconciler *probes =
        reconciler_new(claims->syncer->executor, "sublet/class-probes", plan_probe, claims);

    cache_remember_deleted(claims->pair.host);
    reconciler_watch_optional(probes, claims->pair.tenant, on_claim);
    reconciler_watch_optional(probes, claims->pair.host, on_claim);
    reconciler_follow(claims->reconciler, claims->pair.host, on_probe);
}
