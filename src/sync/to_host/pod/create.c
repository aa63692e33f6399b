#include "sync/to_host/pod/create.h"

#include "reconcile/diff.h"
#include "sync/copy.h"
#include "sync/from_host/issued_secrets.h"
#include "sync/to_host/annotations.h"
#include "sync/to_host/devices/users.h"
#include "sync/to_host/links.h"
#include "sync/to_host/mounted.h"
#include "sync/to_host/pod/drain_owners.h"
#include "sync/to_host/pod/grants.h"
#include "sync/to_host/pod/helper.h"
#include "sync/to_host/pod/references.h"
#include "sync/to_host/pod/refresh.h"
#include "sync/to_host/pod/runtime_class.h"
#include "sync/to_host/pod/translate.h"
#include "sync/to_host/pod/update.h"
#include "sync/to_host/storage/claim_users.h"
#include "sync/to_host/tokens.h"

/* Settings that confine a pod, and that a host may lack. A pod must not run without them, and the
 * reply to a create comes too late, so a dry run goes first. */
static const struct {
    const char *field, *value; /* NULL: any */
} guards[] = {
    {"spec.hostUsers", "false"},
    {"spec.securityContext.supplementalGroupsPolicy", "\"Strict\""},
    {"spec.containers[].volumeMounts[].recursiveReadOnly", "\"Enabled\""},
    {"spec.initContainers[].volumeMounts[].recursiveReadOnly", "\"Enabled\""},
    {"spec.containers[].volumeMounts[].bindMountOptions[]"},
    {"spec.initContainers[].volumeMounts[].bindMountOptions[]"},
};

struct creation {
    const struct syncer *syncer;
    const json_t *pod, *sent, *stored;
    json_t *dropped; /* path -> field */
};

static size_t count_guard(const json_t *pod, size_t guard)
{
    size_t count = 0;

    JS_EACH (value, js_select(pod, guards[guard].field))
        count += !guards[guard].value || text_eq(js_dump(value), guards[guard].value);
    return count;
}

static bool has_guard(const json_t *pod)
{
    for (size_t guard = 0; guard < COUNT(guards); guard++)
        if (count_guard(pod, guard))
            return true;
    return false;
}

static void on_dry_run(struct plan *plan, void *arg, json_t *reply)
{
    const struct creation *creation = arg;

    for (size_t guard = 0; guard < COUNT(guards); guard++) {
        if (count_guard(reply, guard) < count_guard(creation->sent, guard)) {
            const char *value = guards[guard].value;

            plan_note_dropped(plan, creation->syncer->pods.host, guards[guard].field);
            plan_refuse(plan,
                        scratch_printf("The host does not support %s%s%s, and without it the "
                                       "pod would be less isolated, so it is not started",
                                       guards[guard].field, value ? ": " : "", value ? value : ""));
        }
    }
}

static bool collect_dropped(void *arg, const struct difference *difference)
{
    struct creation *creation = arg;
    const char *path = difference_path(difference), *field = difference_field(difference);

    if (difference->have || !difference->want)
        return true;
    /* The pod did not ask for it: it only has a dot in its name. */
    if (text_eq(path, "spec.hostnameOverride") && !js_get(creation->pod, path) &&
        !js_bool(creation->pod, "spec.setHostnameAsFQDN"))
        return true;
    /* Of a list or an item that vanished, name what was in it: "spec.volumes[model].image". */
    if (text_ends(field, "volumes") || text_ends(field, "volumes[]") ||
        text_ends(field, "volumeMounts"))
        return false;
    /* A volume takes its mounts with it, and is reported for them all. */
    if (text_ends(field, "volumeMounts[]") && !js_find(js_get(creation->stored, "spec.volumes"),
                                                       "name", js_str(difference->want, "name")))
        return true;
    if (!text_ends(field, "volumes[].name"))
        json_object_set(creation->dropped, path, js_string(field));
    return true;
}

static void on_created(struct plan *plan, void *arg, json_t *reply)
{
    struct creation *creation = arg;

    annotations_to_host(plan, creation->syncer, json_object(), creation->pod);
    pod_warn_of_omissions(plan, creation->syncer, creation->pod);
    creation->stored = reply;
    diff_settle(js_get(reply, "spec"), js_get(creation->sent, "spec"), "spec", collect_dropped,
                creation);
    JS_EACH_KEY (path, field, creation->dropped) {
        plan_note_dropped(plan, creation->syncer->pods.host, js_str(field, ""));
        plan_warn(plan, creation->pod, "FieldDropped",
                  "The host dropped %s, so the pod runs without it", path);
    }
}

static bool await_mounted(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    JS_EACH (reference, pod_references(pod)) {
        const char *key = key_join(obj_namespace(pod), js_str(reference, "name"));

        if (js_is(reference, "kind", "Secret") && !issued_secrets_await(plan, syncer, key, pod))
            return false;
        if (js_is(reference, "kind", "ConfigMap"))
            mounted_await(plan, syncer->config_maps, key, pod);
        else if (js_is(reference, "kind", "Secret"))
            mounted_await(plan, syncer->secrets, key, pod);
    }
    return true;
}

static void send_copy(struct plan *plan, void *arg)
{
    struct creation *creation = arg;
    struct cache *copies = creation->syncer->pods.host;

    if (has_guard(creation->sent))
        plan_create(plan, copies, creation->sent, .dry_run = true, .subject = creation->pod,
                    .then = on_dry_run, .arg = creation);
    plan_create(plan, copies, creation->sent, .overlaid = COPY_METADATA, .subject = creation->pod,
                .then = on_created, .arg = creation);
}

void pod_plan_create(struct plan *plan, const struct syncer *syncer, const json_t *pod)
{
    struct creation *creation = scratch_alloc(sizeof *creation);
    json_t *copy = pod_to_host(syncer, pod);

    pod_record_sent(copy, pod);
    pod_record_mounted(syncer, copy, pod);
    copy_record_keys(copy);
    pod_opt_out_of_meshes(syncer->config, copy);
    js_del(copy, "spec.ephemeralContainers");
    *creation = (struct creation){syncer, pod, copy, .dropped = json_object()};

    if (!claim_users_await(plan, syncer, pod) || !device_users_await(plan, syncer, pod) ||
        !runtime_class_prepare(plan, syncer, copy, pod) || !await_mounted(plan, syncer, pod))
        return;
    links_await(plan, syncer, pod);
    tokens_await(plan, syncer, pod);
    if (!drain_owners_are_ready(syncer, pod))
        return;
    drain_owners_set(syncer, copy, pod);
    helper_plan_fit(plan, syncer, copy, pod, send_copy, creation);
}
