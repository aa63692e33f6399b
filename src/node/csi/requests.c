#include "node/csi/requests.h"

#include "base/digest.h"
#include "kube/object.h"
#include "model/pod.h"

#define POD_INFO "csi.storage.k8s.io/"
#define PLUGIN_FOLDER "%s/plugins/kubernetes.io/csi/"

enum access_mode {
    SINGLE_NODE_WRITER = 1,
    MULTI_NODE_READER_ONLY = 3,
    MULTI_NODE_MULTI_WRITER = 5,
    SINGLE_NODE_SINGLE_WRITER = 6,
    SINGLE_NODE_MULTI_WRITER = 7,
};

static json_t *inline_use(const json_t *pod, const json_t *volume)
{
    const char *name = js_str(volume, "name");
    json_t *source = js_copy(js_get(volume, "csi"));

    js_set_str(source, "volumeHandle",
               scratch_printf("csi-%s", digest_sha256(scratch_printf("%s%s", obj_uid(pod), name))));
    if (js_get(source, "nodePublishSecretRef"))
        js_set_str(source, "nodePublishSecretRef.namespace", obj_namespace(pod));
    return json_pack("{ss so sb s[s]}", "name", name, "source", source, "readOnly",
                     js_bool(source, "readOnly"), "accessModes", "ReadWriteOnce");
}

/* A pod that names a claim twice gets one mount of it. */
static bool only_reads(const json_t *pod, const char *claim)
{
    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (text_eq(pod_volume_claim(pod, volume), claim) &&
            !js_bool(volume, "persistentVolumeClaim.readOnly"))
            return false;
    return true;
}

static json_t *claimed_use(const json_t *pod, const char *claim, const json_t *persistent_volume)
{
    const json_t *spec = js_get(persistent_volume, "spec");
    json_t *use = json_pack("{ss sO sb sb ss}", "name", obj_name(persistent_volume), "source",
                            js_get(spec, "csi"), "readOnly", only_reads(pod, claim), "isBlock",
                            js_is(spec, "volumeMode", "Block"), "claim", claim);

    js_copy_fields(use, spec, "accessModes mountOptions");
    return use;
}

json_t *csi_use(const json_t *pod, const json_t *volume, const json_t *persistent_volume)
{
    json_t *use = persistent_volume
                      ? claimed_use(pod, pod_volume_claim(pod, volume), persistent_volume)
                      : inline_use(pod, volume);

    js_set(use, "group", js_get(pod, "spec.securityContext.fsGroup"));
    js_set_str(use, "revision", digest_text(8, js_dump(js_get(pod, "metadata.annotations")), NULL));
    return use;
}

const char *csi_use_key(const json_t *use)
{
    return scratch_printf("%s^%s", js_str(use, "source.driver"),
                          js_str(use, "source.volumeHandle"));
}

static json_t *place(const char *top, const char *below)
{
    return json_pack("{so so}", "top", js_string(top), "path",
                     js_string(scratch_printf("%s%s", top, below)));
}

json_t *csi_staging_place(const char *kubelet_dir, const json_t *use)
{
    if (js_bool(use, "isBlock"))
        return place(scratch_printf(PLUGIN_FOLDER "volumeDevices/staging/%s", kubelet_dir,
                                    js_str(use, "name")),
                     "");
    return place(scratch_printf(PLUGIN_FOLDER "%s/%s", kubelet_dir, js_str(use, "source.driver"),
                                digest_sha256(js_str(use, "source.volumeHandle"))),
                 "/globalmount");
}

json_t *csi_target_place(const char *kubelet_dir, const json_t *use, const char *uid)
{
    const char *name = js_str(use, "name"), *pod = text_url_escape(uid);

    if (js_bool(use, "isBlock"))
        return place(scratch_printf(PLUGIN_FOLDER "volumeDevices/publish/%s", kubelet_dir, name),
                     scratch_printf("/%s", pod));
    return place(scratch_printf("%s/pods/%s", kubelet_dir, pod),
                 scratch_printf("/volumes/kubernetes.io~csi/%s/mount", name));
}

bool csi_driver_can(const json_t *driver, enum csi_capability capability)
{
    JS_EACH (each, js_get(driver, "capabilities"))
        if (json_integer_value(each) == capability)
            return true;
    return false;
}

static bool is_inline(const struct csi_facts *facts)
{
    return !js_get(facts->use, "claim");
}

const char *csi_objection(const struct csi_facts *facts)
{
    const char *mode = is_inline(facts) ? "Ephemeral" : "Persistent";

    if (facts->policy ? js_contains(facts->policy, "volumeLifecycleModes", mode)
                      : !is_inline(facts))
        return NULL;
    return scratch_printf("volume mode \"%s\" not supported by driver %s (%s)", mode,
                          js_str(facts->use, "source.driver"),
                          facts->policy ? "see its CSIDriver's volumeLifecycleModes"
                                        : "no CSIDriver object");
}

bool csi_needs_attachment(const struct csi_facts *facts)
{
    return !is_inline(facts) && !json_is_false(js_get(facts->policy, "attachRequired"));
}

bool csi_needs_staging(const struct csi_facts *facts)
{
    return !is_inline(facts) && csi_driver_can(facts->driver, CSI_STAGES);
}

bool csi_needs_group(const struct csi_facts *facts)
{
    const json_t *use = facts->use;

    if (!js_get(use, "group") || js_bool(use, "readOnly") || js_bool(use, "isBlock") ||
        csi_driver_can(facts->driver, CSI_SETS_GROUP) ||
        js_is(facts->policy, "fsGroupPolicy", "None"))
        return false;
    return js_is(facts->policy, "fsGroupPolicy", "File") ||
           (*js_str(use, "source.fsType") && (js_contains(use, "accessModes", "ReadWriteOnce") ||
                                              js_contains(use, "accessModes", "ReadWriteOncePod")));
}

static enum access_mode access_mode(const struct csi_facts *facts)
{
    const char *mode = js_str(json_array_get(js_get(facts->use, "accessModes"), 0), "");

    if (text_eq(mode, "ReadOnlyMany"))
        return MULTI_NODE_READER_ONLY;
    if (text_eq(mode, "ReadWriteMany"))
        return MULTI_NODE_MULTI_WRITER;
    if (!csi_driver_can(facts->driver, CSI_COUNTS_WRITERS))
        return SINGLE_NODE_WRITER;
    return text_eq(mode, "ReadWriteOncePod") ? SINGLE_NODE_SINGLE_WRITER : SINGLE_NODE_MULTI_WRITER;
}

static json_t *request_about(const struct csi_facts *facts)
{
    const json_t *use = facts->use;
    json_t *capability = json_pack("{s{si}}", "access", "mode", access_mode(facts));

    if (js_bool(use, "isBlock")) {
        js_ensure(capability, "block");
    } else {
        js_set_str(capability, "mount.fs_type", js_str(use, "source.fsType"));
        js_set(capability, "mount.flags", js_get(use, "mountOptions"));
    }
    return json_pack("{ss ss so}", "volume_id", js_str(use, "source.volumeHandle"), "staging_path",
                     facts->staging_path, "capability", capability);
}

json_t *csi_stage_request(const struct csi_facts *facts)
{
    json_t *request = request_about(facts);
    const json_t *group = js_get(facts->use, "group");

    if (group && js_get(request, "capability.mount") &&
        csi_driver_can(facts->driver, CSI_SETS_GROUP))
        js_set_str(request, "capability.mount.group", js_dump(group));
    js_set(request, "publish_context", js_copy(facts->context));
    js_set(request, "volume_context", js_copy(js_get(facts->use, "source.volumeAttributes")));
    return request;
}

json_t *csi_publish_request(const struct csi_facts *facts)
{
    const json_t *pod = facts->pod;
    json_t *request = csi_stage_request(facts);

    js_set_str(request, "path", facts->path);
    js_set(request, "readonly", json_boolean(js_bool(facts->use, "readOnly")));
    if (js_bool(facts->policy, "podInfoOnMount"))
        json_object_update(js_ensure(request, "volume_context"),
                           json_pack("{ss ss ss ss ss}", POD_INFO "pod.name", obj_name(pod),
                                     POD_INFO "pod.namespace", obj_namespace(pod),
                                     POD_INFO "pod.uid", obj_uid(pod),
                                     POD_INFO "serviceAccount.name",
                                     js_str(pod, "spec.serviceAccountName"), POD_INFO "ephemeral",
                                     is_inline(facts) ? "true" : "false"));
    return request;
}

json_t *csi_expand_request(const struct csi_facts *facts, int64_t bytes)
{
    json_t *request = request_about(facts);

    js_set_str(request, "path", facts->path);
    js_set_int(request, "range.required_bytes", bytes);
    return request;
}
