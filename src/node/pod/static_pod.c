#include "node/pod/static_pod.h"

#include "base/digest.h"
#include "kube/dns_name.h"
#include "kube/quantity.h"
#include "model/pod.h"
#include "node/pod/spec.h"

#include <inttypes.h>
#include <string.h>

/* No API server checks a manifest, so these are the mistakes that would otherwise be read as
 * something else. Paths start at a container or at the spec. */
static const struct {
    const char *paths, *expected;
    json_type type, or_type;
} shapes[] = {
    {"command args env ports volumeMounts volumes initContainers tolerations", "a list", JSON_ARRAY,
     JSON_ARRAY},
    {"command[] args[] env[].name env[].value image workingDir volumeMounts[].mountPath "
     "restartPolicy securityContext.capabilities.add[] securityContext.capabilities.drop[]",
     "text; put it in quotes", JSON_STRING, JSON_STRING},
    {"ports[].containerPort ports[].hostPort terminationGracePeriodSeconds activeDeadlineSeconds "
     "securityContext.runAsUser securityContext.runAsGroup securityContext.fsGroup",
     "a whole number", JSON_INTEGER, JSON_INTEGER},
    {"hostNetwork hostPID hostIPC hostUsers volumeMounts[].readOnly securityContext.privileged "
     "securityContext.runAsNonRoot securityContext.readOnlyRootFilesystem "
     "securityContext.allowPrivilegeEscalation",
     "true or false", JSON_TRUE, JSON_FALSE},
    {"resources resources.requests resources.limits securityContext lifecycle livenessProbe "
     "readinessProbe startupProbe env[] ports[] volumeMounts[] volumes[]",
     "a map", JSON_OBJECT, JSON_OBJECT},
};

static bool check_shapes(const json_t *part, const char *where, struct err *err)
{
    for (size_t i = 0; i < COUNT(shapes); i++) {
        const char *paths = shapes[i].paths;

        for (const char *path; (path = text_next(&paths, ' '));)
            JS_EACH (value, js_select(part, path))
                if (json_typeof(value) != shapes[i].type && json_typeof(value) != shapes[i].or_type)
                    return err_set(err, ERR_INVALID, "%s: %s must be %s", where, path,
                                   shapes[i].expected);
    }
    return true;
}

static bool check_name(const char *name, const char *what, bool with_dots, struct err *err)
{
    if (with_dots ? is_dns_subdomain(name) : is_dns_label(name))
        return true;
    return err_set(err, ERR_INVALID,
                   "%s \"%s\" must be made of lower-case letters, digits and dashes", what,
                   text_cut(name, 80));
}

static bool check_alone(const json_t *part, const char *references, struct err *err)
{
    for (const char *path; (path = text_next(&references, ' '));)
        JS_EACH (value, js_select(part, path))
            if (!json_is_string(value) || json_string_length(value))
                return err_set(err, ERR_INVALID,
                               "a static pod cannot use %s, which needs the API server", path);
    return true;
}

static void set_default(json_t *part, const char *path, const char *text)
{
    if (js_is(part, path, ""))
        js_set_str(part, path, text);
}

static const char *usual_pull_policy(const char *image)
{
    const char *last_part = strrchr(image, '/') ? strrchr(image, '/') : image;

    return !strpbrk(last_part, ":@") || text_ends(image, ":latest") ? "Always" : "IfNotPresent";
}

static bool complete_resources(json_t *container, struct err *err)
{
    const char *sides = "resources.limits resources.requests";
    struct quantity quantity;

    for (const char *side; (side = text_next(&sides, ' '));) {
        json_t *amounts = js_get(container, side);

        JS_EACH_KEY (name, value, amounts) {
            if (!quantity_parse(json_is_number(value) ? js_dump(value) : js_str(value, ""),
                                &quantity) ||
                quantity.nanos < 0)
                return err_set(err, ERR_INVALID, "%s.%s must be a quantity, such as 250m or 1Gi",
                               side, name);
            json_object_set(amounts, name, js_string(quantity_format(quantity)));
        }
    }
    if (js_len(container, "resources.limits"))
        json_object_update_missing(js_ensure(container, "resources.requests"),
                                   js_get(container, "resources.limits"));
    return true;
}

static bool complete_container(const json_t *pod, json_t *container, struct err *err)
{
    const char *name = js_str(container, "name"), *image = js_str(container, "image");

    if (!check_name(name, "the container's name", false, err) ||
        !check_shapes(container, scratch_printf("container %s", name), err) ||
        !check_alone(container,
                     "envFrom[] env[].valueFrom.configMapKeyRef env[].valueFrom.secretKeyRef", err))
        return false;
    if (js_find(pod_sized_containers(pod), "name", name) != container)
        return err_set(err, ERR_INVALID, "two containers are called %s", name);
    if (!*image)
        return err_set(err, ERR_INVALID, "container %s needs an image", name);
    JS_EACH (mount, js_get(container, "volumeMounts"))
        if (!js_find(js_get(pod, "spec.volumes"), "name", js_str(mount, "name")))
            return err_set(err, ERR_INVALID,
                           "container %s mounts \"%s\", which is not in spec.volumes", name,
                           js_str(mount, "name"));
    set_default(container, "imagePullPolicy", usual_pull_policy(image));
    set_default(container, "terminationMessagePath", "/dev/termination-log");
    JS_EACH (port, js_get(container, "ports")) {
        set_default(port, "protocol", "TCP");
        if (js_bool(pod, "spec.hostNetwork") && !js_int(port, "hostPort"))
            js_set(port, "hostPort", js_get(port, "containerPort"));
    }
    return complete_resources(container, err);
}

static bool complete_spec(json_t *pod, struct err *err)
{
    json_t *spec = js_get(pod, "spec");

    if (!json_is_array(js_get(spec, "containers")) || !js_len(spec, "containers"))
        return err_set(err, ERR_INVALID, "spec.containers must list a container");
    if (!check_shapes(spec, "spec", err) ||
        !check_alone(spec,
                     "serviceAccountName imagePullSecrets[] resourceClaims[] ephemeralContainers[] "
                     "volumes[].configMap volumes[].secret volumes[].persistentVolumeClaim "
                     "volumes[].ephemeral volumes[].projected.sources[].configMap "
                     "volumes[].projected.sources[].secret "
                     "volumes[].projected.sources[].serviceAccountToken",
                     err))
        return false;
    set_default(spec, "restartPolicy", "Always");
    set_default(spec, "dnsPolicy", "ClusterFirst");
    if (!text_among(js_str(spec, "restartPolicy"), "Always OnFailure Never"))
        return err_set(err, ERR_INVALID, "spec.restartPolicy must be Always, OnFailure or Never");
    js_set_int(spec, "terminationGracePeriodSeconds",
               js_int_or(spec, "terminationGracePeriodSeconds", 30));
    if (!js_get(spec, "enableServiceLinks"))
        js_set(spec, "enableServiceLinks", json_true());
    js_append(spec, "tolerations",
              json_pack("{ss ss}", "operator", "Exists", "effect", "NoExecute"));
    JS_EACH (volume, js_get(spec, "volumes")) {
        if (!check_name(js_str(volume, "name"), "the volume's name", false, err))
            return false;
        if (json_object_size(volume) == 1 || json_is_null(json_object_get(volume, "emptyDir")))
            js_set(volume, "emptyDir", json_object());
        if (js_len(volume, "image"))
            set_default(volume, "image.pullPolicy",
                        usual_pull_policy(js_str(volume, "image.reference")));
    }
    JS_EACH (container, pod_sized_containers(pod))
        if (!complete_container(pod, container, err))
            return false;
    return true;
}

static bool check_head(const json_t *manifest, const json_t *pod, struct err *err)
{
    if (!js_is(manifest, "kind", "Pod") || !js_is(manifest, "apiVersion", "v1"))
        return err_set(err, ERR_INVALID, "it must have apiVersion: v1 and kind: Pod");
    if (!*obj_name(manifest))
        return err_set(err, ERR_INVALID, "it needs a metadata.name");
    return check_name(obj_name(pod), "the pod's name", true, err) &&
           check_name(obj_namespace(pod), "the namespace", false, err);
}

json_t *static_pod_from(const json_t *manifest, const char *path, const char *node_name,
                        struct err *err)
{
    const char *text = js_dump(manifest), *namespace = obj_namespace(manifest);
    const char *uid =
        scratch_printf("%016" PRIx64 "%016" PRIx64, digest_number(text, node_name, path, NULL),
                       digest_number(path, node_name, text, NULL));
    json_t *pod = obj_new(&RES_PODS, *namespace ? namespace : "default",
                          scratch_printf("%s-%s", obj_name(manifest), node_name));

    if (!check_head(manifest, pod, err))
        return NULL;
    js_copy_fields(pod, js_copy(manifest), "metadata.labels metadata.annotations spec");
    if (!complete_spec(pod, err))
        return NULL;
    js_set_str(pod, "metadata.uid", uid);
    js_set_str(pod, "spec.nodeName", node_name);
    obj_set_annotation(pod, ANNOTATION_MIRROR, NULL);
    obj_set_annotation(pod, ANNOTATION_SOURCE, "file");
    obj_set_annotation(pod, ANNOTATION_HASH, uid);
    obj_set_annotation(pod, ANNOTATION_MANIFEST, path);
    return pod;
}

bool static_pod_is_uid(const char *uid)
{
    return strlen(uid) == 32 && strspn(uid, "0123456789abcdef") == 32;
}
