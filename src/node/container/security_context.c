#include "node/container/security_context.h"

#include "model/pod.h"
#include "node/pod/spec.h"

#include <glob.h>
#include <string.h>

#define MASKED_PATHS                                                                               \
    "/proc/asound /proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats "         \
    "/proc/timer_list /proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware "               \
    "/sys/devices/virtual/powercap"
#define READ_ONLY_PATHS "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"
#define SAFE_NETWORK_SYSCTLS                                                                       \
    "ip_local_port_range ip_local_reserved_ports ip_unprivileged_port_start ping_group_range "     \
    "tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time tcp_rmem "        \
    "tcp_notsent_lowat tcp_slow_start_after_idle tcp_syncookies tcp_wmem"

enum {
    NAMESPACE_POD,
    NAMESPACE_CONTAINER,
    NAMESPACE_NODE,
    NAMESPACE_TARGET
};

enum {
    PROFILE_RUNTIME_DEFAULT,
    PROFILE_UNCONFINED,
    PROFILE_LOCALHOST
};

/* A container's own setting, or else its pod's. */
static json_t *setting(const json_t *pod, const json_t *container, const char *field)
{
    json_t *own = js_get(js_get(container, "securityContext"), field);

    return own ? own : js_get(js_get(pod, "spec.securityContext"), field);
}

static json_t *namespaces(const json_t *pod, const char *target)
{
    int pid = *target ? NAMESPACE_TARGET : NAMESPACE_CONTAINER;

    if (js_bool(pod, "spec.hostPID"))
        pid = NAMESPACE_NODE;
    else if (js_bool(pod, "spec.shareProcessNamespace"))
        pid = NAMESPACE_POD;
    return json_pack("{si si si ss}", "network",
                     js_bool(pod, "spec.hostNetwork") ? NAMESPACE_NODE : NAMESPACE_POD, "ipc",
                     js_bool(pod, "spec.hostIPC") ? NAMESPACE_NODE : NAMESPACE_POD, "pid", pid,
                     "target_id", pid == NAMESPACE_TARGET ? target : "");
}

static json_t *profile(const json_t *given, const char *folder)
{
    if (js_is(given, "type", "Localhost"))
        return json_pack("{si ss}", "profile_type", PROFILE_LOCALHOST, "localhost_ref",
                         scratch_printf("%s%s", folder, js_str(given, "localhostProfile")));
    return json_pack("{si}", "profile_type",
                     js_is(given, "type", "RuntimeDefault") ? PROFILE_RUNTIME_DEFAULT
                                                            : PROFILE_UNCONFINED);
}

static json_t *common_part(const json_t *pod, const json_t *container, const char *target)
{
    const json_t *context = js_get(pod, "spec.securityContext");
    json_t *security = json_pack("{so si}", "namespace_options", namespaces(pod, target),
                                 "supplemental_groups_policy",
                                 js_is(context, "supplementalGroupsPolicy", "Strict"));

    js_set(security, "supplemental_groups", js_select_all(context, "fsGroup supplementalGroups[]"));
    if (setting(pod, container, "seLinuxOptions"))
        js_copy_fields(js_ensure(security, "selinux_options"),
                       setting(pod, container, "seLinuxOptions"), "user role type level");
    js_set(security, "run_as_user.value", setting(pod, container, "runAsUser"));
    js_set(security, "run_as_group.value", setting(pod, container, "runAsGroup"));
    return security;
}

json_t *security_context_of_sandbox(const json_t *pod)
{
    json_t *security = common_part(pod, NULL, "");

    JS_EACH (container, pod_containers(pod))
        if (js_bool(container, "securityContext.privileged"))
            js_set(security, "privileged", json_true());
    /* The runtime refuses a group without a user. */
    if (!js_get(security, "run_as_user"))
        js_del(security, "run_as_group");
    js_set_int(security, "seccomp.profile_type", PROFILE_RUNTIME_DEFAULT);
    return security;
}

static bool check_user(const json_t *pod, const json_t *container, const json_t *image,
                       struct err *err)
{
    const json_t *user = setting(pod, container, "runAsUser");
    const char *where =
        scratch_printf("(pod: \"%s\", container: %s)", pod_label(pod), js_str(container, "name"));

    if (!json_is_true(setting(pod, container, "runAsNonRoot")) || json_integer_value(user))
        return true;
    if (user)
        return err_set(err, ERR_INVALID, "container's runAsUser breaks non-root policy %s", where);
    if (js_get(image, "username"))
        return err_set(err, ERR_INVALID,
                       "container has runAsNonRoot and image has non-numeric user (%s), cannot "
                       "verify user is non-root %s",
                       js_str(image, "username"), where);
    return js_int(image, "uid") ||
           err_set(err, ERR_INVALID, "container has runAsNonRoot and image will run as root %s",
                   where);
}

static json_t *words(const char *text)
{
    json_t *list = json_array();

    for (const char *word; (word = text_next(&text, ' '));)
        json_array_append(list, json_string(word));
    return list;
}

/* The counts of thermal throttling would tell a container what others compute. */
static json_t *masked_paths(void)
{
    json_t *paths = words(MASKED_PATHS);
    glob_t found = {0};

    if (!glob("/sys/devices/system/cpu/cpu[0-9]*/thermal_throttle", 0, NULL, &found))
        for (size_t i = 0; i < found.gl_pathc; i++)
            js_add_str(paths, found.gl_pathv[i]);
    globfree(&found);
    return paths;
}

/* No API server turns a static pod's annotation into the field. */
static json_t *annotated_apparmor(const json_t *pod, const json_t *container)
{
    const char *value =
        obj_annotation(pod, scratch_printf("container.apparmor.security.beta.kubernetes.io/%s",
                                           js_str(container, "name")));

    if (value && text_starts(value, "localhost/"))
        return json_pack("{ss ss}", "type", "Localhost", "localhostProfile",
                         value + strlen("localhost/"));
    if (text_eq(value, "runtime/default"))
        return json_pack("{ss}", "type", "RuntimeDefault");
    return text_eq(value, "unconfined") ? json_pack("{ss}", "type", "Unconfined") : NULL;
}

const json_t *security_context_apparmor(const json_t *pod, const json_t *container)
{
    const json_t *annotated = annotated_apparmor(pod, container);

    return annotated && !js_get(container, "securityContext.appArmorProfile")
               ? annotated
               : setting(pod, container, "appArmorProfile");
}

json_t *security_context_of_container(const json_t *pod, const json_t *container,
                                      const json_t *image, const char *target, const char *data_dir,
                                      struct err *err)
{
    const json_t *own = js_get(container, "securityContext");
    json_t *security = common_part(pod, container, target);

    if (!check_user(pod, container, image, err))
        return NULL;
    if (!js_get(security, "run_as_user") && js_get(image, "username"))
        js_set(security, "run_as_username", js_get(image, "username"));
    else if (!js_get(security, "run_as_user"))
        js_set_int(security, "run_as_user.value", js_int(image, "uid"));
    js_set(security, "privileged", js_get(own, "privileged"));
    js_set(security, "readonly_rootfs", js_get(own, "readOnlyRootFilesystem"));
    js_set(security, "no_new_privs",
           json_boolean(json_is_false(js_get(own, "allowPrivilegeEscalation"))));
    js_set(security, "capabilities.add_capabilities", js_select(own, "capabilities.add[]"));
    js_set(security, "capabilities.drop_capabilities", js_select(own, "capabilities.drop[]"));
    js_set(security, "seccomp",
           profile(setting(pod, container, "seccompProfile"),
                   scratch_printf("%s/seccomp/", data_dir)));
    if (security_context_apparmor(pod, container))
        js_set(security, "apparmor", profile(security_context_apparmor(pod, container), ""));
    if (!js_is(own, "procMount", "Unmasked")) {
        js_set(security, "masked_paths", masked_paths());
        js_set(security, "readonly_paths", words(READ_ONLY_PATHS));
    }
    return security;
}

json_t *security_context_sysctls(const json_t *pod)
{
    json_t *sysctls = json_object();

    JS_EACH (sysctl, js_get(pod, "spec.securityContext.sysctls")) {
        char *name = scratch_strdup(js_str(sysctl, "name"));

        /* In the form with slashes, a dot belongs to a name, and the other way round. */
        if (name[strcspn(name, "./")] == '/')
            for (char *at = name; (at = strpbrk(at, "./")); at++)
                *at = *at == '/' ? '.' : '/';
        json_object_set(sysctls, name, js_string(js_str(sysctl, "value")));
    }
    return sysctls;
}

bool security_context_allows_sysctl(const json_t *pod, const char *dotted_name)
{
    if (text_starts(dotted_name, "net.ipv4."))
        return !js_bool(pod, "spec.hostNetwork") &&
               text_among(dotted_name + strlen("net.ipv4."), SAFE_NETWORK_SYSCTLS);
    return text_eq(dotted_name, "kernel.shm_rmid_forced") && !js_bool(pod, "spec.hostIPC");
}
