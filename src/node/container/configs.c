#include "node/container/configs.h"

#include "model/resources.h"
#include "node/container/security_context.h"
#include "node/container/termination_message.h"
#include "node/cri/cri.h"
#include "node/cri/features.h"
#include "node/cri/runtime.h"
#include "node/plugin/device_choice.h"
#include "node/pod/network.h"
#include "node/pod/support.h"
#include "node/pod/user_namespace.h"
#include "node/resources/cgroups.h"
#include "node/resources/machine.h"
#include "node/resources/sizing.h"

#include <inttypes.h>

#define USER_NAMESPACE "linux.security_context.namespace_options.userns_options"

static json_t *identity_labels(const json_t *pod)
{
    return json_pack("{ss ss ss}", LABEL_POD_NAME, obj_name(pod), LABEL_POD_NAMESPACE,
                     obj_namespace(pod), LABEL_POD_UID, obj_uid(pod));
}

static json_t *port_mappings(const json_t *pod)
{
    json_t *mappings = json_array();

    JS_EACH (port, pod_ports(pod)) {
        int protocol = js_is(port, "protocol", "UDP") + 2 * js_is(port, "protocol", "SCTP");

        if (js_int(port, "hostPort"))
            json_array_append(mappings, json_pack("{si sI sI ss}", "protocol", protocol,
                                                  "container_port", js_int(port, "containerPort"),
                                                  "host_port", js_int(port, "hostPort"), "host_ip",
                                                  js_str(port, "hostIP")));
    }
    return mappings;
}

json_t *config_of_sandbox(const struct pod_context *context, int64_t attempt, struct err *err)
{
    const struct node *node = context->record->node;
    const json_t *pod = context->view->pod, *overhead = js_get(pod, "spec.overhead");
    const char *hostname = pod_network_hostname(node, pod, err);
    json_t *labels = js_union(js_get(pod, "metadata.labels"), identity_labels(pod));

    if (!hostname)
        return NULL;

    json_t *config = json_pack(
        "{s{ss ss ss sI} ss ss so so so}", "metadata", "name", obj_name(pod), "namespace",
        obj_namespace(pod), "uid", obj_uid(pod), "attempt", attempt, "hostname", hostname,
        "log_directory", pod_log_folder(node->options.log_dir, pod), "dns_config",
        pod_network_dns(node, pod), "port_mappings", port_mappings(pod), "labels", labels);

    js_set(config, "annotations", js_get(pod, "metadata.annotations"));
    js_set_str(config, "linux.cgroup_parent", cgroups_pod_parent(node, pod));
    js_set(config, "linux.resources", sizing_of_pod(pod));
    js_set(config, "linux.overhead", overhead ? sizing_of_amounts(overhead, overhead) : NULL);
    js_set(config, "linux.sysctls", security_context_sysctls(pod));
    js_set(config, "linux.security_context", security_context_of_sandbox(pod));
    js_set(config, USER_NAMESPACE, user_namespace_of(context));
    return config;
}

json_t *config_of_resources(const struct pod_context *context, const json_t *container)
{
    const struct node *node = context->record->node;
    json_t *resources = sizing_of_container(context->view->pod, container,
                                            amounts_units(machine_capacity(node), "memory"));

    cgroups_confine_container(node, context->view->pod, resources);
    return resources;
}

static json_t *number(int64_t value)
{
    return json_string(scratch_printf("%" PRId64, value));
}

static json_t *annotations_of(const json_t *pod, const json_t *container, const json_t *step)
{
    const json_t *resources = js_get(container, "resources");
    json_t *annotations = json_pack(
        "{so so so ss ss ss ss}", "io.kubernetes.container.restartCount",
        number(js_int(step, "attempt")), ANNOTATION_STREAK, number(js_int(step, "streak")),
        ANNOTATION_GRACE, number(js_int(pod, "spec.terminationGracePeriodSeconds")),
        ANNOTATION_IMAGE, js_str(container, "image"), ANNOTATION_RESOURCES,
        resources ? js_dump(resources) : "{}", ANNOTATION_MESSAGE_PATH,
        js_str(container, "terminationMessagePath"), ANNOTATION_MESSAGE_POLICY,
        js_str(container, "terminationMessagePolicy"));

    if (js_int(step, "round"))
        json_object_set(annotations, ANNOTATION_ROUND, number(js_int(step, "round")));
    if (pod_is_static(pod))
        json_object_set(annotations, ANNOTATION_MANIFEST,
                        js_string(obj_annotation(pod, ANNOTATION_MANIFEST)));
    return annotations;
}

/* The container whose processes an ephemeral one is to see; "" for none, NULL if it is not there.
 */
static const char *target_of(const struct pod_view *view, const json_t *container)
{
    const char *name = js_str(container, "targetContainerName");

    EACH_MEMBER (member, view)
        if (text_eq(member->name, name) && member->is_running)
            return member->id;
    return *name ? NULL : "";
}

/* Through the mappings, a file's owner is the same inside the user namespace as on its disk. */
static json_t *complete_mounts(const json_t *wanted, const json_t *refs, const json_t *users,
                               bool can_recurse)
{
    json_t *mounts = js_copy(wanted);

    JS_EACH (mount, mounts) {
        if (js_get(mount, "image"))
            js_set(mount, "image.image",
                   json_object_get(refs, js_str(mount, "image.user_specified_image")));
        if (!can_recurse)
            js_del(mount, "recursive_read_only");
        js_set(mount, "uid_mappings", js_get(users, "uids"));
        js_set(mount, "gid_mappings", js_get(users, "gids"));
    }
    return mounts;
}

json_t *config_of_container(const struct pod_context *context, const json_t *step,
                            const json_t *image, const struct container_setup *setup,
                            struct err *err)
{
    const json_t *pod = context->view->pod, *container = step_container(context, step);
    const char *name = js_str(step, "name"), *target = target_of(context->view, container);
    const json_t *traits = runtime_traits(context->record->node);
    const char *handler = js_str(context->view->sandbox, "runtime_handler");
    const char *lack = support_lacked_by_container(pod, container, traits, handler);
    json_t *users = user_namespace_of(context);
    int64_t attempt = js_int(step, "attempt");

    /* A container that has run under an earlier release goes on being restarted. */
    if (lack && !attempt)
        return err_null(err, ERR_INVALID, "%s", lack);
    if (!target)
        return err_null(err, ERR_RETRY, "unable to find target container %s",
                        js_str(container, "targetContainerName"));

    json_t *security = security_context_of_container(pod, container, image, target,
                                                     context->record->node->options.data_dir, err);
    if (!security)
        return NULL;

    json_t *config = json_pack(
        "{s{ss sI} s{ss ss} ss ss so so sb sb sb s{so so}}", "metadata", "name", name, "attempt",
        attempt, "image", "image", js_str(image, "ref"), "user_specified_image",
        js_str(container, "image"), "working_dir", js_str(container, "workingDir"), "log_path",
        scratch_printf("%s/%" PRId64 ".log", name, attempt), "labels", identity_labels(pod),
        "annotations", annotations_of(pod, container, step), "stdin", js_bool(container, "stdin"),
        "stdin_once", js_bool(container, "stdinOnce"), "tty", js_bool(container, "tty"), "linux",
        "resources", config_of_resources(context, container), "security_context", security);

    json_object_set(js_get(config, "labels"), LABEL_CONTAINER_NAME, json_string(name));
    js_set(config, "command", setup->command);
    js_set(config, "args", setup->args);
    js_set(config, "envs", setup->envs);
    js_set(config, "mounts",
           complete_mounts(setup->mounts, js_get(image, "refs"), users,
                           features_has(traits, handler, FEATURE_RECURSIVE_READ_ONLY)));
    js_set(config, USER_NAMESPACE, users);
    device_grant_add(config, setup->grant);
    return config;
}
