#include "node/pod/support.h"

#include "model/pod.h"
#include "node/cri/features.h"
#include "node/pod/spec.h"

/* These are for the API server, the scheduler or controllers, and ask nothing of a node. */
#define NOT_THE_NODES                                                                              \
    "automountServiceAccountToken evictionResponders preemptionPolicy schedulerName "              \
    "schedulingGates schedulingGroup serviceAccount topologySpreadConstraints workloadRef "
/* Windows' options count only there. */
#define SHARED_SECURITY                                                                            \
    "runAsUser runAsGroup runAsNonRoot seLinuxOptions seccompProfile appArmorProfile "             \
    "windowsOptions "
#define HANDLERS "livenessProbe readinessProbe startupProbe lifecycle.postStart lifecycle.preStop"

/* The fields that the node honours, in the objects that `patterns` reach. Any other field is one
 * that a later Kubernetes has added, or a mistake in a static pod. */
struct known {
    const char *patterns, *fields;
};

static const struct known in_spec[] = {
    {NULL, NOT_THE_NODES
     "containers initContainers ephemeralContainers volumes imagePullSecrets serviceAccountName "
     "restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds readinessGates "
     "nodeName nodeSelector affinity tolerations priority priorityClassName os resources overhead "
     "hostname hostnameOverride subdomain setHostnameAsFQDN hostAliases dnsPolicy dnsConfig "
     "enableServiceLinks runtimeClassName securityContext shareProcessNamespace "
     "hostNetwork hostPID hostIPC hostUsers"},
    {"securityContext", SHARED_SECURITY "fsGroup fsGroupChangePolicy seLinuxChangePolicy sysctls "
                                        "supplementalGroups supplementalGroupsPolicy"},
    {"volumes[].emptyDir", "medium sizeLimit"},
    {"volumes[].image", "reference pullPolicy"},
    {"volumes[].configMap volumes[].secret volumes[].downwardAPI volumes[].projected",
     "name secretName optional items sources defaultMode"},
    {"volumes[].configMap.items[] volumes[].secret.items[] volumes[].downwardAPI.items[] "
     "volumes[].projected.sources[].configMap.items[] volumes[].projected.sources[].secret.items[] "
     "volumes[].projected.sources[].downwardAPI.items[]",
     "key fieldRef resourceFieldRef path mode"},
    {"volumes[].projected.sources[].serviceAccountToken", "audience expirationSeconds path"},
    {0},
};

static const struct known in_container[] = {
    {NULL, "name image imagePullPolicy command args workingDir env envFrom stdin stdinOnce tty "
           "ports volumeMounts volumeDevices resources resizePolicy securityContext "
           "restartPolicy restartPolicyRules lifecycle startupProbe livenessProbe readinessProbe "
           "terminationMessagePath terminationMessagePolicy targetContainerName"},
    {"securityContext", SHARED_SECURITY "capabilities privileged allowPrivilegeEscalation "
                                        "readOnlyRootFilesystem procMount"},
    {"securityContext.capabilities", "add drop"},
    {"resources", "requests limits"},
    {"envFrom[]", "prefix configMapRef secretRef"},
    {"env[].valueFrom", "fieldRef resourceFieldRef configMapKeyRef secretKeyRef fileKeyRef"},
    {"volumeMounts[]",
     "name mountPath subPath subPathExpr readOnly recursiveReadOnly mountPropagation"},
    {"restartPolicyRules[]", "action exitCodes"},
    {"lifecycle", "postStart preStop"},
    {HANDLERS, "exec httpGet tcpSocket grpc sleep initialDelaySeconds periodSeconds timeoutSeconds "
               "successThreshold failureThreshold terminationGracePeriodSeconds"},
    {0},
};

static const struct known in_handler[] = {
    {"httpGet", "scheme host port path httpHeaders"},
    {"grpc", "port service"},
    {0},
};

static const char *stray_key(const json_t *object, const char *fields)
{
    JS_EACH_KEY (key, value, object)
        if (!text_among(key, fields) && !json_is_null(value) &&
            !(json_is_array(value) && !json_array_size(value)))
            return key;
    return NULL;
}

/* Its path from `part`. */
static const char *unknown_field(const json_t *part, const struct known *table)
{
    const char *key;

    for (; table->fields; table++) {
        const char *patterns = table->patterns ? table->patterns : "";

        if (!*patterns && (key = stray_key(part, table->fields)))
            return key;
        for (const char *pattern; (pattern = text_next(&patterns, ' '));)
            JS_EACH (object, js_select(part, pattern))
                if ((key = stray_key(object, table->fields)))
                    return scratch_printf("%s.%s", pattern, key);
    }
    return NULL;
}

static const char *unknown_in_container(const json_t *container)
{
    const char *field = unknown_field(container, in_container);

    JS_EACH (handler, js_select_all(container, HANDLERS))
        field = field ? field : unknown_field(handler, in_handler);
    JS_EACH (action, js_select(container, "restartPolicyRules[].action"))
        if (!field && !text_among(js_str(action, ""), "Restart RestartAllContainers"))
            field = scratch_printf("the restart action %s", js_str(action, ""));
    return field;
}

static const char *lacked_by_mount(const json_t *pod, const json_t *mount, const json_t *traits,
                                   const char *handler)
{
    bool is_image = pod_image_volume(pod, mount);
    const char *lack = is_image ? features_lack(traits, handler, FEATURE_IMAGE_VOLUMES) : NULL;

    if (!lack && is_image && (*js_str(mount, "subPath") || *js_str(mount, "subPathExpr")))
        lack = features_lack(traits, handler, FEATURE_IMAGE_SUBPATHS);
    if (!lack && js_is(mount, "recursiveReadOnly", "Enabled"))
        lack = features_lack(traits, handler, FEATURE_RECURSIVE_READ_ONLY);
    return lack;
}

const char *support_lacked_by_container(const json_t *pod, const json_t *container,
                                        const json_t *traits, const char *handler)
{
    const char *field = unknown_in_container(container), *lack;

    if (field)
        return scratch_printf("container \"%s\": sublet node does not support %s",
                              js_str(container, "name"), field);
    JS_EACH (mount, js_get(container, "volumeMounts"))
        if ((lack = lacked_by_mount(pod, mount, traits, handler)))
            return scratch_printf("volume \"%s\": %s", js_str(mount, "name"), lack);
    return NULL;
}

const char *support_lacked_by_pod(const json_t *pod, const json_t *traits, const char *handler)
{
    const char *field = unknown_field(js_get(pod, "spec"), in_spec), *lack = NULL;

    if (js_len(pod, "spec.resourceClaims"))
        return "sublet node has no drivers for resource claims" SUPPORT_ADVICE;
    if (field)
        return scratch_printf("sublet node does not support spec.%s", field);
    if (pod_has_user_namespace(pod) && js_bool(pod, "spec.hostNetwork"))
        return "sublet node does not support hostUsers: false together with "
               "hostNetwork" SUPPORT_ADVICE;
    if (pod_has_user_namespace(pod))
        lack = features_lack(traits, handler, FEATURE_USER_NAMESPACES);
    JS_EACH (container, pod_sized_containers(pod))
        lack = lack ? lack : support_lacked_by_container(pod, container, traits, handler);
    return lack;
}
