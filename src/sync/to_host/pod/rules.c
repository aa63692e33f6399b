#include "sync/to_host/pod/rules.h"

#include "base/buf.h"
#include "model/devices.h"

#include <string.h>

#define BASELINE_CAPABILITIES                                                                      \
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID "     \
    "SETPCAP SETUID SYS_CHROOT"
#define BASELINE_SYSCTLS                                                                           \
    "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports "        \
    "net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout "      \
    "net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time "      \
    "net.ipv4.tcp_rmem net.ipv4.tcp_wmem net.ipv4.tcp_syncookies "                                 \
    "net.ipv4.tcp_notsent_lowat net.ipv4.tcp_slow_start_after_idle"
#define BASELINE_SELINUX_TYPES "container_t container_init_t container_kvm_t container_engine_t"
#define OWN_VOLUMES                                                                                \
    "name configMap downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret"
#define OWN_PROJECTIONS "configMap downwardAPI secret serviceAccountToken"
/* What a newer Kubernetes adds may name an object of the host, or lift a restriction. Left out on
 * purpose: workloadRef and schedulingGroup name the host's groups of pods, and evictionResponders
 * could hold up a drain. */
#define POD_FIELDS                                                                                 \
    "activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy "  \
    "enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers "    \
    "hostname hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead " \
    "preemptionPolicy priority priorityClassName readinessGates resourceClaims resources "         \
    "restartPolicy runtimeClassName schedulerName schedulingGates securityContext serviceAccount " \
    "serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain "                        \
    "terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes"
#define CONTAINER_FIELDS                                                                           \
    "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports "           \
    "readinessProbe resizePolicy resources restartPolicy restartPolicyRules securityContext "      \
    "startupProbe stdin stdinOnce targetContainerName terminationMessagePath "                     \
    "terminationMessagePolicy tty volumeDevices volumeMounts workingDir"
#define SECURITY_FIELDS                                                                            \
    "allowPrivilegeEscalation appArmorProfile capabilities fsGroup fsGroupChangePolicy "           \
    "privileged procMount readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser "               \
    "seLinuxChangePolicy seLinuxOptions seccompProfile supplementalGroups "                        \
    "supplementalGroupsPolicy sysctls windowsOptions"
#define SETTINGS "isolation.pods."
enum {
    MAX_VIOLATIONS = 20
};

/* A field that may be absent, zero or one of `harmless`. The setting lifts the rule if it is true,
 * and adds harmless values if it is a list. "*" in a pattern stands for an object's keys. */
struct rule {
    const char *pattern, *setting, *harmless;
};

static const struct rule pod_rules[] = {
    {"*", "fields", POD_FIELDS},
    {"hostNetwork", "hostNamespaces"},
    {"hostPID", "hostNamespaces"},
    {"hostIPC", "hostNamespaces"},
    {"securityContext.sysctls[].name", "sysctls", BASELINE_SYSCTLS},
    {"volumes[].*", "volumeTypes", OWN_VOLUMES},
    {"volumes[].projected.sources[].*", "volumeTypes", OWN_PROJECTIONS},
    {0},
};

static const struct rule container_rules[] = {
    {"*", "fields", CONTAINER_FIELDS},
    {"securityContext.privileged", "privileged"},
    {"securityContext.capabilities.add[]", "capabilities", BASELINE_CAPABILITIES},
    {"securityContext.procMount", "unconfined", "Default"},
    {"ports[].hostPort", "hostPorts"},
    {"livenessProbe.httpGet.host", "probeHosts"},
    {"livenessProbe.tcpSocket.host", "probeHosts"},
    {"readinessProbe.httpGet.host", "probeHosts"},
    {"readinessProbe.tcpSocket.host", "probeHosts"},
    {"startupProbe.httpGet.host", "probeHosts"},
    {"startupProbe.tcpSocket.host", "probeHosts"},
    {"lifecycle.postStart.httpGet.host", "probeHosts"},
    {"lifecycle.postStart.tcpSocket.host", "probeHosts"},
    {"lifecycle.preStop.httpGet.host", "probeHosts"},
    {"lifecycle.preStop.tcpSocket.host", "probeHosts"},
    {0},
};

static const struct rule shared_rules[] = {
    {"securityContext.*", "fields", SECURITY_FIELDS},
    {"securityContext.windowsOptions.hostProcess", "privileged"},
    {"securityContext.windowsOptions.gmsaCredentialSpecName", "privileged"},
    {"securityContext.windowsOptions.gmsaCredentialSpec", "privileged"},
    {"securityContext.appArmorProfile.type", "unconfined", "RuntimeDefault Localhost"},
    {"securityContext.seccompProfile.type", "unconfined", "RuntimeDefault Localhost"},
    {"securityContext.seLinuxOptions.type", "unconfined", BASELINE_SELINUX_TYPES},
    {"securityContext.seLinuxOptions.user", "unconfined"},
    {"securityContext.seLinuxOptions.role", "unconfined"},
    {0},
};

struct check {
    const json_t *config;
    const struct rule *rule;
    json_t *violations;
};

bool pod_rule_allows(const json_t *config, const char *path, const char *value)
{
    const json_t *setting = js_get(config, path);

    return json_is_true(setting) || js_find(setting, "", "*") || js_find(setting, "", value);
}

static void add_violation(json_t *violations, const char *field, const char *value,
                          const char *setting)
{
    if (json_array_size(violations) < MAX_VIOLATIONS)
        json_array_append(violations,
                          json_pack("{so so}", "field", js_string(field), "problem",
                                    js_string(scratch_printf(
                                        "%s is not allowed on the host, unless its administrator "
                                        "sets %s",
                                        text_cut(value, 100), setting))));
}

static void judge(const struct check *check, const char *value, const char *field)
{
    const struct rule *rule = check->rule;
    const char *setting = scratch_printf(SETTINGS "%s", rule->setting);

    if (!(rule->harmless && text_among(value, rule->harmless)) &&
        !pod_rule_allows(check->config, setting, value))
        add_violation(check->violations, field, value, setting);
}

static void follow(const struct check *check, const json_t *value, const char *pattern,
                   const char *field)
{
    size_t len = strcspn(pattern += *pattern == '.', ".[");

    if (!value)
        return;
    if (!*pattern) {
        const char *text = json_is_string(value) ? json_string_value(value) : js_dump(value);

        if (json_is_string(value) ? json_string_length(value) : !text_among(text, "false 0"))
            judge(check, text, field);
    } else if (*pattern == '*') {
        JS_EACH_KEY (key, member, value)
            judge(check, key, scratch_printf("%s.%s", field, key));
    } else if (*pattern == '[') {
        JS_EACH (item, value)
            follow(check, item, pattern + 2, scratch_printf("%s[%zu]", field, item_index));
    } else if (js_get(json_object_getn(value, pattern, len), "")) {
        follow(check, json_object_getn(value, pattern, len), pattern + len,
               scratch_printf("%s.%.*s", field, (int)len, pattern));
    }
}

static void apply(const json_t *config, const struct rule *rules, const json_t *value,
                  const char *path, json_t *violations)
{
    for (const struct rule *rule = rules; rule->pattern; rule++)
        follow(&(struct check){config, rule, violations}, value, rule->pattern, path);
}

static void check_claims(const json_t *config, const json_t *spec, const char *path,
                         json_t *violations)
{
    if (devices_are_synced(config) || js_bool(config, SETTINGS "resourceClaims"))
        return;
    JS_EACH (entry, js_get(spec, "resourceClaims"))
        add_violation(violations, scratch_printf("%s.resourceClaims[%zu].name", path, entry_index),
                      js_str(entry, "name"),
                      js_len(config, DEVICES_GRANTED) ? "sync.resourceClaims" : DEVICES_GRANTED);
}

/* For such a request, the host's scheduler makes a claim of that class itself. */
static void check_device_requests(const json_t *config, const json_t *amounts, const char *field,
                                  json_t *violations)
{
    JS_EACH_KEY (name, amount, amounts)
        if (text_starts(name, DEVICES_RESOURCE_PREFIX) &&
            !pod_rule_allows(config, DEVICES_GRANTED, name + strlen(DEVICES_RESOURCE_PREFIX)))
            add_violation(violations, field, name, DEVICES_GRANTED);
}

json_t *pod_container_violations(const json_t *config, const json_t *container, const char *path)
{
    json_t *violations = json_array();

    apply(config, container_rules, container, path, violations);
    apply(config, shared_rules, container, path, violations);
    check_device_requests(
        config,
        js_union(js_get(container, "resources.limits"), js_get(container, "resources.requests")),
        scratch_printf("%s.resources", path), violations);
    return violations;
}

json_t *pod_violations(const json_t *config, const json_t *spec, const char *path)
{
    const char *lists = "initContainers containers ephemeralContainers";
    json_t *violations = json_array();

    apply(config, pod_rules, spec, path, violations);
    apply(config, shared_rules, spec, path, violations);
    check_claims(config, spec, path, violations);
    check_device_requests(config, js_get(spec, "overhead"), scratch_printf("%s.overhead", path),
                          violations);
    for (const char *list; (list = text_next(&lists, ' '));)
        JS_EACH (container, js_get(spec, list))
            if (json_array_size(violations) < MAX_VIOLATIONS)
                json_array_extend(violations,
                                  pod_container_violations(
                                      config, container,
                                      scratch_printf("%s.%s[%zu]", path, list, container_index)));
    return violations;
}

const char *pod_violations_text(const json_t *violations)
{
    AUTO_BUF struct buf text = {0};

    JS_EACH (violation, violations)
        buf_printf(&text, "%s%s: %s", text.len ? "; " : "", js_str(violation, "field"),
                   js_str(violation, "problem"));
    return text.len ? buf_scratch(&text) : NULL;
}
