/* The tenant's own pod: the official API server image, with sublet copied in beside it. */
#include "spec/objects.h"

#include "base/buf.h"
#include "base/digest.h"
#include "contract/host_addons.h"
#include "contract/pod_contract.h"
#include "kube/quantity.h"

#include <string.h>

#define ANNOTATION_CONFIG_HASH NAMES_DOMAIN "/config-hash"
/* What serve reads only when it starts. */
#define FIXED_CONFIG "apiServer scheduler dns.zone services.ranges store.quota"
#define ETCD_FOLDER "/etc/etcd"
#define LABEL_OS "kubernetes.io/os"
#define LABEL_ARCH "kubernetes.io/arch"

enum {
    GRACE_SECONDS = 15,
    HOLD_SECONDS = 3600,
    /* The longest that it waits for the tenant's pod, if a drain takes both. */
    DNS_GRACE_SECONDS = 180,
};

static json_t *new_container(const json_t *settings, const char *name, const char *image)
{
    return json_pack("{ss ss so ss s{sb sb s{s[s]}}}", "name", name, "image", image, "resources",
                     js_copy(js_get(settings, "pod.resources")), "terminationMessagePolicy",
                     "FallbackToLogsOnError", "securityContext", "allowPrivilegeEscalation", false,
                     "readOnlyRootFilesystem", true, "capabilities", "drop", "ALL");
}

static void mount(json_t *container, const char *volume, const char *path, bool read_only)
{
    js_append(container, "volumeMounts",
              json_pack("{ss ss so*}", "name", volume, "mountPath", path, "readOnly",
                        read_only ? json_true() : NULL));
}

/* As text, which is how the chart compares them. */
static bool requests_its_limit(const json_t *settings, const char *resource)
{
    return text_eq(quantity_text(js_entry(settings, "pod.resources.requests", resource)),
                   quantity_text(js_entry(settings, "pod.resources.limits", resource)));
}

/* No resize may take a pod out of the class Guaranteed. */
json_t *objects_requests_asleep(const json_t *settings)
{
    const json_t *awake = js_get(settings, "pod.resources.requests");

    if (requests_its_limit(settings, "cpu") && requests_its_limit(settings, "memory"))
        return js_copy(awake);
    return js_copy(js_union(awake, js_get(settings, "pod.requestsAsleep")));
}

/* A pod always reserves what its largest init container requests. */
static json_t *new_init_container(const json_t *settings, const char *name, const char *image)
{
    json_t *container = new_container(settings, name, image);

    js_set(container, "resources.requests", objects_requests_asleep(settings));
    return container;
}

static json_t *installer(const json_t *settings)
{
    json_t *container = new_init_container(settings, POD_INSTALLER, settings_image(settings));

    js_set(container, "command", json_pack("[sss]", POD_PROGRAM, "install", "/volume"));
    mount(container, "sublet", "/volume", false);
    return container;
}

/* It runs the sublet that the first installer has left, since its image has no other tool. */
static json_t *scheduler_installer(const json_t *settings)
{
    json_t *container =
        new_init_container(settings, "install-scheduler", settings_scheduler_image(settings));

    js_set(container, "command",
           json_pack("[ssss]", POD_PROGRAM, "install", "--program=" POD_KUBE_BIN "/kube-scheduler",
                     POD_KIT));
    mount(container, "sublet", POD_KIT, false);
    return container;
}

static void add_etcd_args(json_t *args, const json_t *settings)
{
    AUTO_BUF struct buf servers = {0};

    JS_EACH (url, js_get(settings, "etcd.servers"))
        buf_printf(&servers, "%s%s", url_index ? "," : "", js_str(url, ""));
    json_array_extend(args,
                      json_pack("[s s+]", "--replicated", "--etcd-servers=", buf_str(&servers)));
    if (*js_str(settings, "etcd.prefix"))
        json_array_append(args, json_pack("s+", "--etcd-prefix=", js_str(settings, "etcd.prefix")));
    if (*js_str(settings, "etcd.secretName"))
        json_array_extend(args, json_pack("[sss]", "--etcd-cafile=" ETCD_FOLDER "/ca.crt",
                                          "--etcd-certfile=" ETCD_FOLDER "/tls.crt",
                                          "--etcd-keyfile=" ETCD_FOLDER "/tls.key"));
}

static void mount_etcd_secret(json_t *spec, const json_t *settings)
{
    const char *secret = js_str(settings, "etcd.secretName");

    if (!*secret)
        return;
    js_append(spec, "volumes",
              json_pack("{ss s{ss}}", "name", "etcd", "secret", "secretName", secret));
    mount(json_array_get(js_get(spec, "containers"), 0), "etcd", ETCD_FOLDER, true);
}

static json_t *serve_args(const char *name, const json_t *settings)
{
    json_t *args =
        json_pack("[s+ s s s s s s s s s s s]", "--name=", name, "--data-dir=" POD_DATA_DIR,
                  "--host-namespace=$(POD_NAMESPACE)", "--kube-bin=" POD_KUBE_BIN,
                  "--advertise-address=$(POD_IP)", "--config=" OWN_FOLDER "/" OWN_CONFIG_KEY,
                  "--settings=" OWN_FOLDER "/" OWN_SETTINGS_KEY, "--pod-name=$(POD_NAME)",
                  "--pod-uid=$(POD_UID)", "--sleep-after=$(SLEEP_AFTER)",
                  "--log-level=$(LOG_LEVEL)", "--log-format=$(LOG_FORMAT)");

    if (settings_helper_image(settings))
        json_array_append(args,
                          json_pack("s+", "--helper-image=", settings_helper_image(settings)));
    if (settings_use_etcd(settings))
        add_etcd_args(args, settings);
    return args;
}

static void add_field(json_t *container, const char *variable, const char *field)
{
    js_append(container, "env",
              json_pack("{ss s{s{ss ss}}}", "name", variable, "valueFrom", "fieldRef", "apiVersion",
                        "v1", "fieldPath", field));
}

/* By reference, so that a change leaves the pod as it is. */
static void add_setting(json_t *container, const char *variable, const char *key)
{
    js_append(container, "env",
              json_pack("{ss s{s{ss ss}}}", "name", variable, "valueFrom", "configMapKeyRef",
                        "name", OWN_NAME, "key", key));
}

static void add_port(json_t *container, const char *name, const char *protocol, int number)
{
    js_append(container, "ports",
              json_pack("{ss ss si}", "name", name, "protocol", protocol, "containerPort", number));
}

static json_t *probe(const char *path, int period, int timeout, int failures)
{
    return json_pack("{s{ss ss ss} si si si si}", "httpGet", "path", path, "port", "health",
                     "scheme", "HTTP", "periodSeconds", period, "timeoutSeconds", timeout,
                     "successThreshold", 1, "failureThreshold", failures);
}

static json_t *server(const char *name, const json_t *settings)
{
    json_t *container = new_container(settings, OWN_NAME, settings_apiserver_image(settings));

    js_set(container, "command", json_pack("[ss]", POD_PROGRAM, "serve"));
    js_set(container, "args", serve_args(name, settings));
    add_field(container, "POD_NAME", "metadata.name");
    add_field(container, "POD_NAMESPACE", "metadata.namespace");
    add_field(container, "POD_UID", "metadata.uid");
    add_field(container, "POD_IP", "status.podIP");
    add_setting(container, "SLEEP_AFTER", "sleepAfter");
    add_setting(container, "LOG_LEVEL", "logLevel");
    add_setting(container, "LOG_FORMAT", "logFormat");
    add_port(container, "https", "TCP", POD_API_PORT);
    add_port(container, "health", "TCP", POD_HEALTH_PORT);
    add_port(container, "dns", "UDP", POD_DNS_PORT);
    add_port(container, "dns-tcp", "TCP", POD_DNS_PORT);
    js_set(container, "startupProbe", probe("/readyz", 1, 1, 900));
    js_set(container, "readinessProbe", probe("/readyz", 10, 5, 3));
    js_set(container, "livenessProbe", probe("/healthz", 30, 10, 4));
    /* Upstream's program may carry this as a file capability, and then cannot start without. */
    js_append(container, "securityContext.capabilities.add", js_string("NET_BIND_SERVICE"));
    mount(container, "sublet", POD_KIT, true);
    mount(container, "data", "/data", false);
    mount(container, "config", OWN_FOLDER, true);
    mount(container, "tmp", "/tmp", false);
    return container;
}

static json_t *security_context(const json_t *settings)
{
    json_t *context = json_pack("{sb ss s{ss}}", "runAsNonRoot", true, "fsGroupChangePolicy",
                                "OnRootMismatch", "seccompProfile", "type", "RuntimeDefault");
    int64_t user = js_int(settings, "pod.user");

    js_set_count(context, "runAsUser", user);
    js_set_count(context, "runAsGroup", user);
    js_set_count(context, "fsGroup", user);
    return context;
}

/* The scheduler does not look at images. */
static void keep_to_supported_nodes(json_t *spec)
{
    json_t *selector = js_ensure(spec, "nodeSelector");

    json_object_update_missing(selector, json_pack("{ss}", LABEL_OS, "linux"));
    if (!json_object_get(selector, LABEL_ARCH))
        js_set(spec, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
               json_pack("{s[{s[{ss ss s[ss]}]}]}", "nodeSelectorTerms", "matchExpressions", "key",
                         LABEL_ARCH, "operator", "In", "values", "amd64", "arm64"));
}

/* A sidecar that demands mutual TLS would cut off the API. The pod's emptyDirs hold nothing that
 * must outlive it. What the settings say under these keys stands. */
static void tell_host_addons(json_t *pod)
{
    AUTO_BUF struct buf scratch_volumes = {0};

    JS_EACH (volume, js_get(pod, "spec.volumes"))
        if (js_get(volume, "emptyDir"))
            buf_printf(&scratch_volumes, "%s%s", scratch_volumes.len ? "," : "",
                       js_str(volume, "name"));
    json_object_update_missing(js_ensure(pod, "metadata.labels"),
                               json_pack("{ss}", ISTIO_INJECT_LABEL, "false"));
    json_object_update_missing(js_ensure(pod, "metadata.annotations"),
                               json_pack("{ss ss}", LINKERD_INJECT_ANNOTATION, "disabled",
                                         AUTOSCALER_SAFE_VOLUMES, buf_str(&scratch_volumes)));
}

/* What the tenant's pod, its DNS pod and the holder share. */
static json_t *new_spec(const json_t *settings)
{
    const char *fields = "nodeSelector tolerations priorityClassName";
    json_t *spec =
        json_pack("{ss sb si so s[{ss s{ss}}]}", "serviceAccountName", OWN_NAME,
                  "enableServiceLinks", false, "terminationGracePeriodSeconds", GRACE_SECONDS,
                  "securityContext", security_context(settings), "volumes", "name", "data",
                  "persistentVolumeClaim", "claimName", OWN_NAME);

    if (!settings_have_claim(settings))
        js_set(spec, "volumes", json_pack("[{ss s{}}]", "name", "data", "emptyDir"));
    for (const char *field; (field = text_next(&fields, ' '));) {
        const json_t *value = js_get(js_get(settings, "pod"), field);

        if (js_len(value, "") || *js_str(value, ""))
            js_set(spec, field, js_copy(value));
    }
    keep_to_supported_nodes(spec);
    js_append(spec, "volumes", json_pack("{ss s{}}", "name", "tmp", "emptyDir"));
    JS_EACH (secret, js_get(settings, "imagePullSecrets"))
        js_append(spec, "imagePullSecrets", json_pack("{so}", "name", secret));
    return spec;
}

static json_t *config_volume(void)
{
    return json_pack("{ss s{ss}}", "name", "config", "configMap", "name", OWN_NAME);
}

static void prefer_other_nodes(json_t *spec, const char *name)
{
    js_append(spec, "affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution",
              json_pack("{si s{ss s{s{ss}}}}", "weight", 100, "podAffinityTerm", "topologyKey",
                        "kubernetes.io/hostname", "labelSelector", "matchLabels",
                        LABEL_CONTROL_PLANE, name));
}

static void label_pod(json_t *pod, const char *name, const json_t *settings, const char *role)
{
    js_copy_fields(js_ensure(pod, "metadata"), js_get(settings, "pod"), "labels annotations");
    obj_set_label(pod, "app.kubernetes.io/name", "sublet");
    obj_set_label(pod, "app.kubernetes.io/instance", name);
    obj_set_label(pod, role, name);
}

static const char *fixed_config_digest(const json_t *settings)
{
    const char *paths = FIXED_CONFIG;
    json_t *values = json_array();

    for (const char *path; (path = text_next(&paths, ' '));) {
        json_t *value = js_get(js_get(settings, "config"), path);

        json_array_append(values, value ? value : json_null());
    }
    /* Only the gate of a tenant that can sleep ends TLS. */
    json_array_append(values, json_boolean(config_duration(settings, "sleepAfter")));
    return digest_sha256(js_dump_like_go(values));
}

json_t *objects_serve_inputs(const json_t *settings)
{
    json_t *inputs = js_pick(settings, "sleepAfter logLevel logFormat");

    if (!*js_str(inputs, "sleepAfter"))
        js_set_str(inputs, "sleepAfter", "0");
    js_set_entry(inputs, "", OWN_CONFIG_KEY, js_string(js_dump_like_go(settings_config(settings))));
    return inputs;
}

json_t *objects_pod(const char *name, const json_t *settings)
{
    json_t *spec = new_spec(settings), *pod = json_pack("{so}", "spec", spec);

    label_pod(pod, name, settings, LABEL_CONTROL_PLANE);
    obj_set_annotation(pod, ANNOTATION_CONFIG_HASH, fixed_config_digest(settings));
    js_append(spec, "initContainers", installer(settings));
    if (js_bool(settings, "config.scheduler.enabled"))
        js_append(spec, "initContainers", scheduler_installer(settings));
    js_append(spec, "containers", server(name, settings));
    js_append(spec, "volumes", json_pack("{ss s{}}", "name", "sublet", "emptyDir"));
    js_append(spec, "volumes", config_volume());
    mount_etcd_secret(spec, settings);
    if (js_int(settings, "replicas") > 1)
        prefer_other_nodes(spec, name);
    tell_host_addons(pod);
    return pod;
}

json_t *objects_holder(const char *namespace, const json_t *settings)
{
    json_t *pod = obj_new(&RES_PODS, namespace, OWN_HOLDER), *spec = new_spec(settings);
    json_t *container = new_container(settings, OWN_NAME, settings_image(settings));

    js_set(container, "command", json_pack("[ss]", POD_PROGRAM, "hold"));
    mount(container, "data", "/data", false);
    mount(container, "tmp", "/tmp", false);
    mount(container, "config", OWN_FOLDER, true);
    js_append(spec, "volumes", config_volume());
    js_append(spec, "containers", container);
    mount_etcd_secret(spec, settings);
    js_set_str(spec, "restartPolicy", "Never");
    js_set(spec, "automountServiceAccountToken", json_false());
    /* In case whoever made it is cut off. */
    js_set_int(spec, "activeDeadlineSeconds", HOLD_SECONDS);
    js_set(pod, "spec", spec);
    tell_host_addons(pod);
    return pod;
}

static json_t *dns_server(const json_t *settings, const char *token_digest)
{
    json_t *container = new_container(settings, "dns", settings_image(settings));

    js_set(container, "command", json_pack("[ss]", POD_PROGRAM, "dns"));
    js_set(container, "args",
           json_pack("[s s s+ s+]", "--pod-ip=$(POD_IP)", "--pod-uid=$(POD_UID)", "--token-digest=",
                     token_digest, "--log-format=", js_str(settings, "logFormat")));
    add_field(container, "POD_UID", "metadata.uid");
    add_field(container, "POD_IP", "status.podIP");
    js_set(container, "resources",
           json_pack("{s{ss ss} s{ss ss}}", "requests", "cpu", "5m", "memory", "8Mi", "limits",
                     "cpu", "500m", "memory", "128Mi"));
    /* By number: monitoring scrapes each port that is named, and its figures are the tenant's. */
    js_set(container, "livenessProbe", probe("/healthz", 30, 10, 2));
    js_set_int(container, "livenessProbe.httpGet.port", POD_HEALTH_PORT);
    return container;
}

json_t *objects_dns_pod(const char *name, const char *namespace, const json_t *settings,
                        const char *token_digest)
{
    json_t *pod = obj_new(&RES_PODS, namespace, OWN_DNS), *spec = new_spec(settings);

    js_set(pod, "spec", spec);
    label_pod(pod, name, settings, LABEL_DNS);
    js_del(spec, "volumes");
    js_append(spec, "containers", dns_server(settings, token_digest));
    js_set(spec, "automountServiceAccountToken", json_false());
    js_set_int(spec, "terminationGracePeriodSeconds", DNS_GRACE_SECONDS);
    prefer_other_nodes(spec, name);
    tell_host_addons(pod);
    obj_set_annotation(pod, AUTOSCALER_SAFE_VOLUMES, NULL);
    json_object_update_missing(js_ensure(pod, "metadata.annotations"),
                               json_pack("{ss}", AUTOSCALER_SAFE, "true"));
    return pod;
}
