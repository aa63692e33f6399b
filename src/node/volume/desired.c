#include "node/volume/desired.h"

#include "base/int.h"
#include "kube/object.h"
#include "kube/quantity.h"
#include "kube/selector.h"
#include "model/downward.h"
#include "model/pod.h"
#include "model/resources.h"
#include "model/users.h"
#include "node/csi/requests.h"
#include "node/volume/tree.h"

#include <string.h>

#define OWN_KINDS                                                                                  \
    "name configMap csi downwardAPI emptyDir ephemeral hostPath persistentVolumeClaim projected "  \
    "secret"
#define OWN_PROJECTIONS "configMap downwardAPI secret serviceAccountToken"
#define REMEDY "use upstream's kubelet on this machine"

struct projection {
    const struct pod_facts *facts;
    const json_t *volume;
    int64_t mode;
    json_t *files;
};

json_t *volume_projections(const json_t *volume)
{
    if (js_get(volume, "projected"))
        return js_select(volume, "projected.sources[]");
    if (js_get(volume, "configMap") || js_get(volume, "downwardAPI"))
        return json_pack("[O]", volume);
    if (!js_get(volume, "secret"))
        return NULL;

    json_t *source = js_copy(volume);
    js_set(source, "secret.name", js_get(source, "secret.secretName"));
    return json_pack("[o]", source);
}

const char *volume_token_key(const json_t *volume, const json_t *token_source)
{
    return scratch_printf("%s/%s", js_str(volume, "name"), js_str(token_source, "path"));
}

json_t *volumes_in_use(const json_t *pod)
{
    const json_t *mounts =
        js_select_all(pod_containers(pod), "[].volumeMounts[] [].volumeDevices[]");
    json_t *used = json_array();

    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (js_find(mounts, "name", js_str(volume, "name")) && !js_get(volume, "image"))
            json_array_append(used, volume);
    return used;
}

static const char *first_key_outside(const json_t *object, const char *known)
{
    JS_EACH_KEY (key, value, object)
        if (!json_is_null(value) && !text_among(key, known))
            return key;
    return NULL;
}

static const char *lacked_by_volume(const json_t *volume)
{
    const char *kind = first_key_outside(volume, OWN_KINDS);

    if (kind)
        return scratch_printf("%s volumes", kind);
    JS_EACH (source, js_get(volume, "projected.sources"))
        if ((kind = first_key_outside(source, OWN_PROJECTIONS)))
            return scratch_printf("%s projections", kind);
    return text_starts(js_str(volume, "emptyDir.medium"), "HugePages") ? "huge pages" : NULL;
}

const char *volumes_unsupported(const json_t *pod)
{
    JS_EACH (volume, volumes_in_use(pod))
        if (lacked_by_volume(volume))
            return scratch_printf("volume \"%s\": sublet node has no %s; " REMEDY,
                                  js_str(volume, "name"), lacked_by_volume(volume));
    return NULL;
}

const char *volume_bound_unsupported(const json_t *persistent_volume)
{
    const json_t *spec = js_get(persistent_volume, "spec");
    const char *lacked = NULL;

    if (js_get(spec, "csi"))
        return NULL;
    if (!js_get(spec, "local") && !js_get(spec, "hostPath"))
        lacked = "persistent volumes but csi, local and hostPath ones";
    else if (js_len(spec, "mountOptions"))
        lacked = "mount options but for csi volumes";
    else if (js_is(spec, "volumeMode", "Block") && js_get(spec, "hostPath"))
        lacked = "raw block volumes of the type hostPath";
    return lacked ? scratch_printf("PersistentVolume \"%s\": sublet node has no %s; " REMEDY,
                                   obj_name(persistent_volume), lacked)
                  : NULL;
}

const char *volume_bound_elsewhere(const json_t *persistent_volume, const json_t *node)
{
    return selector_node_matches(js_get(persistent_volume, "spec.nodeAffinity.required"),
                                 obj_name(node), js_get(node, "metadata.labels"))
               ? NULL
               : scratch_printf("the nodeAffinity of PersistentVolume \"%s\" leaves out this node",
                                obj_name(persistent_volume));
}

static json_t *add_file(const struct projection *projection, const char *path, const char *base64,
                        const json_t *item)
{
    json_t *file = json_pack("{ss sI}", "data", base64, "mode",
                             (json_int_t)js_int_or(item, "mode", projection->mode));

    json_object_set(projection->files, path, file);
    return file;
}

static const char *encode(const char *text)
{
    return text_base64(text, strlen(text));
}

/* Every key, with its value in base 64. */
static json_t *encoded_data(const json_t *object, bool is_secret)
{
    json_t *data = json_object();

    JS_EACH_KEY (key, value, js_get(object, "data"))
        json_object_set(data, key,
                        is_secret
                            ? value
                            : js_string(text_base64(js_str(value, ""), json_string_length(value))));
    json_object_update(data, js_get(object, "binaryData"));
    return data;
}

static bool add_object(const struct projection *projection, const json_t *source, bool is_secret,
                       struct err *err)
{
    const struct pod_facts *facts = projection->facts;
    const json_t *object =
        json_object_get(is_secret ? facts->secrets : facts->config_maps, js_str(source, "name"));
    const json_t *data = encoded_data(object, is_secret);
    bool optional = js_bool(source, "optional");

    if (!object && !optional)
        return err_set(err, ERR_NOT_FOUND, "%s \"%s\" not found",
                       is_secret ? "secret" : "configmap", js_str(source, "name"));
    if (!js_len(source, "items"))
        JS_EACH_KEY (key, value, data)
            add_file(projection, key, js_str(value, ""), NULL);
    JS_EACH (item, js_get(source, "items")) {
        const json_t *value = json_object_get(data, js_str(item, "key"));

        if (value)
            add_file(projection, js_str(item, "path"), js_str(value, ""), item);
        else if (!optional)
            return err_set(err, ERR_NOT_FOUND, "%s: %s",
                           is_secret ? "references non-existent secret key"
                                     : "configmap references non-existent config key",
                           js_str(item, "key"));
    }
    return true;
}

static bool add_downward(const struct projection *projection, const json_t *item, struct err *err)
{
    const struct pod_facts *facts = projection->facts;
    const json_t *resource = js_get(item, "resourceFieldRef");
    const json_t *container =
        js_find(pod_containers(facts->pod), "name", js_str(resource, "containerName"));
    const char *value = container
                            ? downward_resource(facts->pod, container, resource, facts->allocatable)
                            : downward_field(facts->pod, js_str(item, "fieldRef.fieldPath"));

    if (!value)
        return err_set(err, ERR_INVALID, "the pod has no value for %s", js_dump(item));
    add_file(projection, js_str(item, "path"), encode(value), item);
    return true;
}

static bool add_token(const struct projection *projection, const json_t *source, struct err *err)
{
    const json_t *pod = projection->facts->pod;
    const json_t *token =
        json_object_get(projection->facts->tokens, volume_token_key(projection->volume, source));
    int64_t user = pod_common_user(pod);

    if (!token)
        return err_set(err, ERR_RETRY, "its token has not come yet");

    json_t *file = add_file(projection, js_str(source, "path"), encode(js_str(token, "")), NULL);
    if (user >= 0)
        js_set_int(file, "user", user);
    if (user >= 0 || js_get(pod, "spec.securityContext.fsGroup"))
        js_set_int(file, "mode", 0600);
    return true;
}

static bool add_source(const struct projection *projection, const json_t *source, struct err *err)
{
    if (js_get(source, "configMap"))
        return add_object(projection, js_get(source, "configMap"), false, err);
    if (js_get(source, "secret"))
        return add_object(projection, js_get(source, "secret"), true, err);
    if (js_get(source, "serviceAccountToken"))
        return add_token(projection, js_get(source, "serviceAccountToken"), err);
    JS_EACH (item, js_get(source, "downwardAPI.items"))
        if (!add_downward(projection, item, err))
            return false;
    return true;
}

static bool add_files(json_t *desired, const struct pod_facts *facts, const json_t *volume,
                      struct err *err)
{
    struct projection projection = {facts, volume, 0644, js_ensure(desired, "files")};

    JS_EACH_KEY (kind, source, volume)
        projection.mode = js_int_or(source, "defaultMode", projection.mode);
    JS_EACH (source, volume_projections(volume))
        if (!add_source(&projection, source, err))
            return false;
    return true;
}

static int64_t bytes_at(const json_t *object, const char *path)
{
    return quantity_millis(js_str(object, path)) / 1000;
}

static int64_t least_that_is_set(int64_t a, int64_t b)
{
    return a > 0 && b > 0 ? int_min(a, b) : int_max(a, b);
}

/* 0 if a container has none. */
static int64_t memory_limit(const json_t *pod)
{
    JS_EACH (container, pod_sized_containers(pod))
        if (!bytes_at(container, "resources.limits.memory"))
            return bytes_at(pod, "spec.resources.limits.memory");
    return amounts_units(pod_amounts(pod, "limits"), "memory");
}

static int64_t memory_size(const struct pod_facts *facts, const json_t *volume)
{
    return least_that_is_set(
        bytes_at(volume, "emptyDir.sizeLimit"),
        least_that_is_set(memory_limit(facts->pod), bytes_at(facts->allocatable, "memory")));
}

static bool add_host_path(json_t *desired, const json_t *source, const char *type, struct err *err)
{
    const char *path = js_str(source, "path");

    js_set_str(desired, "path", path);
    js_set_str(desired, "hostType", type);
    return (*path == '/' && tree_stays_inside(path + strspn(path, "/"))) ||
           err_set(err, ERR_INVALID, "path \"%s\" must be absolute, and must not contain '..'",
                   path);
}

static bool check_mode(const json_t *pod, const json_t *volume, bool is_block, struct err *err)
{
    const char *wrong = is_block ? "volumeMounts" : "volumeDevices";

    return !js_find(js_select(pod_containers(pod), scratch_printf("[].%s[]", wrong)), "name",
                    js_str(volume, "name")) ||
           err_set(err, ERR_INVALID, "it has volumeMode %s, but is specified in %s",
                   is_block ? "Block" : "Filesystem", wrong);
}

static void add_group_policy(json_t *desired, const json_t *pod)
{
    js_set(desired, "lazyGroup",
           json_boolean(js_is(pod, "spec.securityContext.fsGroupChangePolicy", "OnRootMismatch")));
}

static bool add_inline_csi(json_t *desired, const json_t *pod, const json_t *volume,
                           struct err *err)
{
    js_set(desired, "csi", csi_use(pod, volume, NULL));
    js_set(desired, "readOnly", json_boolean(js_bool(volume, "csi.readOnly")));
    add_group_policy(desired, pod);
    /* A static pod's names have passed no API server, and this one becomes part of a path. */
    return tree_is_name(js_str(volume, "name")) ||
           err_set(err, ERR_INVALID, "that is not a valid name");
}

static bool add_claim(json_t *desired, const struct pod_facts *facts, const json_t *volume,
                      struct err *err)
{
    const json_t *bound = json_object_get(facts->bound, js_str(volume, "name"));
    const json_t *spec = js_get(bound, "spec");
    bool is_block = js_is(spec, "volumeMode", "Block");
    bool read_only = js_bool(volume, "persistentVolumeClaim.readOnly");

    if (!spec)
        return err_set(err, ERR_RETRY, "its claim has not been read yet");
    if (!check_mode(facts->pod, volume, is_block, err))
        return false;
    js_set(desired, "readOnly", json_boolean(read_only));
    js_set(desired, "isBlock", is_block ? json_true() : NULL);
    add_group_policy(desired, facts->pod);
    if (read_only || is_block || js_get(spec, "hostPath"))
        js_del(desired, "group");
    if (js_get(spec, "csi")) {
        js_set(desired, "csi", csi_use(facts->pod, volume, bound));
        return true;
    }
    if (js_get(spec, "local"))
        return add_host_path(desired, js_get(spec, "local"), is_block ? "BlockDevice" : "Local",
                             err);
    return add_host_path(desired, js_get(spec, "hostPath"), js_str(spec, "hostPath.type"), err);
}

json_t *volume_desired(const struct pod_facts *facts, const json_t *volume, struct err *err)
{
    json_t *desired = json_pack("{so}", "name", js_string(js_str(volume, "name")));
    bool has_files = volume_projections(volume), made = true;
    const json_t *host_path = js_get(volume, "hostPath");

    if (host_path)
        return add_host_path(desired, host_path, js_str(host_path, "type"), err) ? desired : NULL;
    js_set(desired, "group", js_get(facts->pod, "spec.securityContext.fsGroup"));
    if (*pod_volume_claim(facts->pod, volume))
        made = add_claim(desired, facts, volume, err);
    else if (js_get(volume, "csi"))
        made = add_inline_csi(desired, facts->pod, volume, err);
    else if (has_files)
        made = add_files(desired, facts, volume, err);
    if (js_is(volume, "emptyDir.medium", "Memory") || (has_files && !js_get(volume, "configMap")))
        js_set_int(desired, "memory", memory_size(facts, volume));
    return made ? desired : NULL;
}
