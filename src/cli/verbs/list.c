/* It reads only the host's objects, so it wakes nobody. */
#include "admin/pod_diagnosis.h"
#include "admin/tenant_lookup.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/session_flags.h"
#include "contract/pod_contract.h"
#include "spec/objects.h"

#include <stdio.h>

#define UNFINISHED "status.phase!=Succeeded,status.phase!=Failed"

static const struct flag flags[] = {
    {"output", "FORMAT", "json or yaml, in place of a table", .letter = 'o'},
    SESSION_FLAGS,
    {0},
};

/* Each by its key, but the last two by namespace: a count of workloads, and why the tenant's own
 * pod does not come up. */
struct tenant_objects {
    json_t *config_maps, *sets, *statuses, *pods, *diagnoses;
};

static json_t *by_key(const json_t *objects)
{
    json_t *map = objects ? json_object() : NULL;

    JS_EACH (object, objects)
        json_object_set(map, obj_key(object), object);
    return map;
}

static json_t *count_by_namespace(const json_t *pods)
{
    json_t *counts = pods ? json_object() : NULL;

    JS_EACH (pod, pods)
        js_set_int(counts, obj_namespace(pod), js_int(counts, obj_namespace(pod)) + 1);
    return counts;
}

static json_t *troubles_by_namespace(const json_t *pods)
{
    json_t *diagnoses = pods ? json_object() : NULL;

    JS_EACH (pod, pods) {
        const struct diagnosis diagnosis = diagnosis_of_pod(pod);

        if (diagnosis.reason && !obj_deleting(pod))
            json_object_set(diagnoses, obj_namespace(pod),
                            json_pack("{ss so}", "reason", diagnosis.reason, "message",
                                      js_string(diagnosis.message)));
    }
    return diagnoses;
}

static bool read_fleet(struct session *session, const char *namespace,
                       struct tenant_objects *listed, struct err *err)
{
    const struct session_query own = {.labels = OBJECTS_SELECTOR};
    const struct session_query status = {.fields = "metadata.name=" POD_STATUS};
    const struct session_query own_pods = {.labels = LABEL_CONTROL_PLANE};
    const struct session_query pods = {LABEL_TENANT, UNFINISHED, .metadata_only = true};

    listed->config_maps = by_key(session_list(session, &RES_CONFIG_MAPS, namespace, own, err));
    if (!listed->config_maps)
        return false;
    listed->sets = by_key(session_list(session, &RES_STATEFUL_SETS, namespace, own, err));
    if (!listed->sets)
        return false;
    listed->statuses = by_key(session_list(session, &RES_CONFIG_MAPS, namespace, status, err));
    if (!listed->statuses)
        return false;
    listed->pods = count_by_namespace(session_list(session, &RES_PODS, namespace, pods, err));
    if (!listed->pods)
        return false;
    listed->diagnoses =
        troubles_by_namespace(session_list(session, &RES_PODS, namespace, own_pods, err));
    return listed->diagnoses != NULL;
}

static const char *state_of(const json_t *config_map, const json_t *set, const json_t *status)
{
    if (text_eq(obj_name(config_map), OWN_VOLUMES))
        return "retained";
    if (!set)
        return "incomplete";
    if (!js_int(set, "spec.replicas"))
        return "paused";
    return js_int(set, "status.readyReplicas") && js_get(status, "data.state")
               ? js_str(status, "data.state")
               : "starting";
}

static json_t *describe(const struct tenant_objects *listed, const json_t *config_map)
{
    const char *namespace = obj_namespace(config_map);
    const json_t *set = json_object_get(listed->sets, key_join(namespace, OWN_NAME));
    const json_t *status = json_object_get(listed->statuses, key_join(namespace, POD_STATUS));
    const json_t *settings = objects_settings(config_map);
    json_t *tenant = json_pack("{ss ss ss sI ss ss}", "name", obj_label(config_map, LABEL_TENANT),
                               "namespace", namespace, "state", state_of(config_map, set, status),
                               "pods", (json_int_t)js_int(listed->pods, namespace), "created",
                               js_str(config_map, "metadata.creationTimestamp"), "managedBy",
                               tenant_lookup_owner(config_map));

    js_copy_fields(tenant, js_get(status, "data"), "kubeVersion subletVersion");
    js_copy_fields(tenant, json_object_get(listed->diagnoses, namespace), "reason message");
    if (settings) {
        js_set_str(tenant, "image", settings_image(settings));
        js_set_str(tenant, "url", settings_url(settings));
    }
    if (settings && !js_get(tenant, "kubeVersion"))
        js_set_str(tenant, "kubeVersion", kube_version_text(settings_version(settings)));
    if (objects_expiry(set))
        js_set_str(tenant, "expires", clock_format(objects_expiry(set)));
    return tenant;
}

static json_t *describe_all(const struct tenant_objects *listed)
{
    json_t *tenants = json_array();

    JS_EACH_KEY (key, config_map, listed->config_maps) {
        bool is_alone =
            !json_object_get(listed->config_maps, key_join(key_namespace(key), OWN_NAME));

        if (text_eq(key_name(key), is_alone ? OWN_VOLUMES : OWN_NAME))
            json_array_append(tenants, describe(listed, config_map));
    }
    js_sort_by(tenants, "name");
    return tenants;
}

static const char *state_for_people(const json_t *tenant)
{
    if (!js_is(tenant, "state", "starting") || !js_get(tenant, "reason"))
        return js_str(tenant, "state");
    if (js_is(tenant, "reason", DIAGNOSIS_MEMORY))
        return "out of memory";
    return js_is(tenant, "reason", DIAGNOSIS_PLACEMENT) ? "unschedulable" : "failing";
}

static void tell_troubles(const json_t *tenant)
{
    int64_t end = js_time(tenant, "expires");

    if (js_get(tenant, "message"))
        session_progress("tenant %s: %s", js_str(tenant, "name"), js_str(tenant, "message"));
    if (end && clock_now() > end + MINUTE)
        session_progress("tenant %s: it expired %s ago, and no manager has deleted it",
                         js_str(tenant, "name"), output_age(clock_now() - end));
}

static void print_table(const json_t *tenants)
{
    json_t *rows = json_pack("[[ssssssss]]", "NAME", "NAMESPACE", "KUBERNETES", "SUBLET", "STATE",
                             "PODS", "MANAGED BY", "AGE");

    JS_EACH (tenant, tenants)
        json_array_append(rows,
                          json_pack("[ssssssss]", js_str(tenant, "name"),
                                    js_str(tenant, "namespace"), js_str(tenant, "kubeVersion"),
                                    js_str(tenant, "subletVersion"), state_for_people(tenant),
                                    js_dump(js_get(tenant, "pods")), js_str(tenant, "managedBy"),
                                    output_age(clock_now() - js_time(tenant, "created"))));
    output_table(rows);
    (void)fflush(stdout);
    JS_EACH (tenant, tenants)
        tell_troubles(tenant);
}

static bool run(const struct args *args, struct err *err)
{
    AUTO_SESSION struct session session = {0};
    struct tenant_objects listed;

    if (!output_check(args, err) || !session_open(&session, args, "namespace", err))
        return false;
    if (!read_fleet(&session, session.namespace, &listed, err)) {
        if (session.namespace || session.status != STATUS_FORBIDDEN)
            return false;
        session_progress("you may not list every namespace; looking in %s (choose with -n)",
                         session.context_namespace);
        if (!read_fleet(&session, session.context_namespace, &listed, err))
            return false;
    }

    const json_t *tenants = describe_all(&listed);
    if (flags_get(args, "output"))
        output_print(flags_get(args, "output"), tenants);
    else if (json_array_size(tenants))
        print_table(tenants);
    else
        session_progress("no tenants; make one with: sublet create NAME");
    return true;
}

const struct command list_command = {
    .name = "list",
    .summary = "Show the host's tenants, without waking any",
    .flags = flags,
    .example = "sublet list",
    .run = run,
};
