#include "admin/listing.h"

#include "admin/lifecycle.h"
#include "admin/tenant_lookup.h"
#include "contract/pod_contract.h"
#include "kube/quantity.h"
#include "spec/objects.h"

#define UNFINISHED "status.phase!=Succeeded,status.phase!=Failed"

enum {
    PAGE = 2000
};

/* What the host has of one tenant. Any but the first may be NULL. */
struct parts {
    const json_t *config_map, *settings, *set, *status, *pods, *quota, *virtual_cluster;
};

static const char *state_of(const struct parts *parts)
{
    if (text_eq(obj_name(parts->config_map), OWN_VOLUMES))
        return "retained";
    if (!parts->set)
        return "incomplete";
    if (!js_int(parts->set, "spec.replicas"))
        return "paused";
    return js_int(parts->set, "status.readyReplicas") && js_get(parts->status, "state")
               ? js_str(parts->status, "state")
               : "starting";
}

static void add_problem(json_t *tenant, const char *reason, const char *message)
{
    if (!js_find(js_get(tenant, "problems"), "reason", reason))
        js_append(tenant, "problems",
                  json_pack("{so so}", "reason", js_string(reason), "message", js_string(message)));
}

static void describe_pods(json_t *tenant, const struct parts *parts)
{
    int ready = (int)js_int(parts->set, "status.readyReplicas");
    int wanted = (int)js_int(parts->set, "spec.replicas");

    JS_EACH (pod, parts->pods) {
        const struct diagnosis diagnosis = diagnosis_of_pod(pod);

        if (diagnosis.reason && !obj_deleting(pod)) {
            js_set_str(tenant, "reason", diagnosis.reason);
            js_set_str(tenant, "message", diagnosis.message);
            add_problem(tenant, diagnosis.reason, diagnosis.message);
        }
    }
    if (ready && ready < wanted)
        add_problem(tenant, "ReplicasDown",
                    scratch_printf("only %d of its %d replicas are ready", ready, wanted));
}

static void describe_settings(json_t *tenant, const struct parts *parts)
{
    const json_t *settings = parts->settings;
    const char *owner = obj_annotation(parts->config_map, ANNOTATION_VIRTUAL_CLUSTER);

    if (*js_str(settings, "owner") || owner)
        js_set_str(tenant, "owner",
                   *js_str(settings, "owner") ? js_str(settings, "owner") : key_namespace(owner));
    js_set(tenant, "labels",
           js_union(js_get(parts->virtual_cluster, "metadata.labels"), js_get(settings, "labels")));
    if (!settings && !js_is(tenant, "state", "retained"))
        add_problem(tenant, "UnreadableSettings",
                    "its settings are damaged or from a newer sublet");
    if (!settings)
        return;
    js_set_str(tenant, "image", settings_image(settings));
    js_set_str(tenant, "url", settings_url(settings, obj_namespace(parts->config_map)));
    if (!js_get(tenant, "kubeVersion"))
        js_set_str(tenant, "kubeVersion", kube_version_text(settings_version(settings)));
}

/* A limit of 0 forbids a thing, and is not a share that has been used up. */
static void describe_quota(json_t *tenant, const json_t *quota)
{
    JS_EACH (key, js_keys(js_get(quota, "status.hard"))) {
        const char *resource = js_str(key, "");
        const char *hard = js_str(js_entry(quota, "status.hard", resource), "");
        const char *used = js_str(js_entry(quota, "status.used", resource), "");
        struct quantity limit, amount;

        if (!quantity_parse(hard, &limit) || !quantity_parse(used, &amount) || limit.nanos <= 0)
            continue;

        int percent =
            amount.nanos / 10 > limit.nanos ? 1000 : (int)(amount.nanos * 100 / limit.nanos);
        js_set_entry(tenant, "quota", resource,
                     json_pack("{ss ss si}", "used", used, "hard", hard, "percent", percent));
        if (percent >= 100)
            add_problem(tenant, "QuotaFull",
                        scratch_printf("it uses %s of its quota of %s %s; see quota.hard", used,
                                       hard, resource));
    }
}

static void describe_lifetime(json_t *tenant, const struct parts *parts, int64_t now)
{
    const json_t *verdict = js_get(parts->virtual_cluster, "status");
    int64_t end = objects_expiry(parts->set);

    if (js_is(verdict, "phase", "Error"))
        add_problem(tenant, js_str(verdict, "reason"), js_str(verdict, "message"));
    if (js_is(tenant, "state", "incomplete") && !js_is(tenant, "managedBy", "manager"))
        add_problem(tenant, "Incomplete", "it has no StatefulSet; make it again, or delete it");
    if (text_among(js_str(tenant, "state"), "asleep hibernating"))
        js_copy_fields(tenant, parts->status, "asleepSince");
    if (end)
        js_set_str(tenant, "expires", clock_format(end));
    if (end && now > end + MINUTE)
        add_problem(
            tenant, "Expired",
            scratch_printf("it expired at %s, and no manager has deleted it", clock_format(end)));
}

/* The gravest problem comes first. */
static json_t *describe(const struct parts *parts, int64_t pods, int64_t now)
{
    const json_t *config_map = parts->config_map;
    json_t *tenant =
        json_pack("{ss ss ss sI ss ss s[]}", "name", obj_label(config_map, LABEL_TENANT),
                  "namespace", obj_namespace(config_map), "state", state_of(parts), "pods",
                  (json_int_t)pods, "created", js_str(config_map, "metadata.creationTimestamp"),
                  "managedBy", tenant_lookup_owner(config_map), "problems");

    js_copy_fields(tenant, parts->status, "kubeVersion subletVersion lastBackup");
    describe_pods(tenant, parts);
    describe_settings(tenant, parts);
    describe_lifetime(tenant, parts, now);
    if (js_get(parts->status, "backupError"))
        add_problem(tenant, "BackupFailed", js_str(parts->status, "backupError"));
    if (js_get(parts->status, POD_STATUS_MANIFESTS_ERROR))
        add_problem(tenant, "ManifestsFailed", js_str(parts->status, POD_STATUS_MANIFESTS_ERROR));
    describe_quota(tenant, parts->quota);
    return tenant;
}

static json_t *by_namespace(const json_t *objects)
{
    json_t *lists = json_object();

    JS_EACH (object, objects)
        js_append(lists, obj_namespace(object), object);
    return lists;
}

static json_t *find(const json_t *lists, const char *key)
{
    return js_find(js_get(lists, key_namespace(key)), "metadata.name", key_name(key));
}

json_t *listing_describe(const struct listing_objects *objects, int64_t now)
{
    const json_t *settings = by_namespace(objects->settings), *sets = by_namespace(objects->sets);
    const json_t *statuses = by_namespace(objects->statuses);
    const json_t *pods = by_namespace(objects->own_pods), *quotas = by_namespace(objects->quotas);
    const json_t *clusters = by_namespace(objects->virtual_clusters);
    const json_t *defaults = settings_complete(NULL); /* once, as they take long to make */
    json_t *tenants = json_array();

    JS_EACH_KEY (home, config_maps, settings) {
        const char *key = key_join(home, OWN_NAME);
        const json_t *own = find(settings, key);

        if (!own && !(own = find(settings, key_join(home, OWN_VOLUMES))))
            continue;

        const char *owner = obj_annotation(own, ANNOTATION_VIRTUAL_CLUSTER);
        const json_t *stored = objects_stored_settings(own);
        const struct parts parts = {own,
                                    stored ? js_merge_patch(defaults, stored) : NULL,
                                    find(sets, key),
                                    js_get(find(statuses, key_join(home, POD_STATUS)), "data"),
                                    js_get(pods, home),
                                    find(quotas, key),
                                    owner ? find(clusters, owner) : NULL};
        json_array_append(tenants, describe(&parts, js_int(objects->workloads, home), now));
    }
    js_sort_by(tenants, "name");
    return tenants;
}

struct tally {
    json_t *counts;
    struct arena *arena;
};

static bool count_and_drop(const json_t *pod, const void *arg)
{
    const struct tally *tally = arg;
    SCRATCH_IN(tally->arena);

    js_set_int(tally->counts, obj_namespace(pod), js_int(tally->counts, obj_namespace(pod)) + 1);
    return false;
}

json_t *listing_read(struct session *session, const char *namespace,
                     const struct resource *virtual_clusters, struct err *err)
{
    const struct tally tally = {json_object(), scratch_arena()};
    struct listing_objects objects = {.workloads = tally.counts};
    const struct {
        const json_t **items;
        const struct resource *resource;
        struct session_query query;
        bool is_optional; /* it only adds to what the others tell */
    } lists[] = {
        {&objects.settings, &RES_CONFIG_MAPS, {OBJECTS_SELECTOR, "metadata.name!=" OWN_RUNNING}},
        {&objects.sets, &RES_STATEFUL_SETS, {OBJECTS_SELECTOR}},
        {&objects.statuses, &RES_CONFIG_MAPS, {.fields = "metadata.name=" POD_STATUS}},
        {&objects.own_pods, &RES_PODS, {LABEL_CONTROL_PLANE}},
        {NULL, &RES_PODS, {LABEL_TENANT, UNFINISHED, true, .keep = count_and_drop, .arg = &tally}},
        {&objects.quotas, &RES_RESOURCE_QUOTAS, {OBJECTS_SELECTOR}, true},
        {&objects.virtual_clusters, virtual_clusters, .is_optional = true},
    };
    struct session_listing listings[COUNT(lists)];

    for (size_t i = 0; i < COUNT(lists); i++) {
        /* A VirtualCluster is in its author's namespace, and not in the tenant's. */
        listings[i] = (struct session_listing){
            lists[i].resource, lists[i].resource == virtual_clusters ? NULL : namespace,
            lists[i].query};
        listings[i].query.page_size = PAGE;
    }
    session_list_begin(session, listings, COUNT(lists));
    for (size_t i = 0; i < COUNT(lists); i++) {
        const json_t *items = session_list_finish(session, &listings[i], err);

        if (!items && !(lists[i].is_optional && session_was_withheld(session)))
            return NULL;
        if (lists[i].items)
            *lists[i].items = items;
    }
    return listing_describe(&objects, clock_now());
}
