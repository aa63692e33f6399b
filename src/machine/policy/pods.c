#include "machine/policy/pods.h"

#include "kube/object.h"
#include "model/pod.h"
#include "net/cidr.h"

#include <string.h>

static void add_ports(json_t *ports, struct span containers)
{
    for (struct span container = {0}; scan_next_item(containers, &container);) {
        JS_EACH (port, scan_tree(container, "ports")) {
            const char *key =
                scratch_printf("%s/%s", js_str(port, "protocol"), js_str(port, "name"));

            if (*js_str(port, "name"))
                js_append(ports, key, js_get(port, "containerPort"));
        }
    }
}

json_t *policy_pod_summary(struct span object)
{
    struct span spec = scan_get(object, "spec");
    json_t *pod = json_object(), *summary = json_pack("{s{}}", "ports");

    js_set(pod, "metadata", scan_tree(object, "metadata"));
    js_set(pod, "status.phase", scan_tree(object, "status.phase"));
    if (!object.len || pod_is_finished(pod) || json_is_true(scan_tree(spec, "hostNetwork")))
        return NULL;

    /* The runtime knows a static pod by another UID than its mirror has. */
    const char *mirrored = obj_annotation(pod, "kubernetes.io/config.mirror");
    js_set_str(summary, "uid", mirrored ? mirrored : obj_uid(pod));
    js_set_str(summary, "namespace", obj_namespace(pod));
    js_set_str(summary, "name", obj_name(pod));
    js_set_str(summary, "created", js_str(pod, "metadata.creationTimestamp"));
    js_set(summary, "deleting", json_boolean(obj_deleting(pod)));
    js_set_str(summary, "node", scan_str(spec, "nodeName"));
    js_set(summary, "labels", js_get(pod, "metadata.labels"));
    js_set(summary, "addresses", js_select(scan_tree(object, "status"), "podIPs[].ip"));
    add_ports(js_get(summary, "ports"), scan_get(spec, "containers"));
    add_ports(js_get(summary, "ports"), scan_get(spec, "initContainers"));
    return summary;
}

static const char *identity(const json_t *pod)
{
    return scratch_printf("%s/%s/%s", js_str(pod, "namespace"), js_str(pod, "name"),
                          js_str(pod, "uid"));
}

/* An address is given out again while its last pod may still show it. */
static int by_claim(const json_t *a, const json_t *b, void *arg UNUSED)
{
    int order = js_bool(b, "deleting") - js_bool(a, "deleting");

    order = order ? order : strcmp(js_str(a, "created"), js_str(b, "created"));
    return order ? order : strcmp(js_str(a, "uid"), js_str(b, "uid"));
}

static void claim(json_t *owners, const json_t *addresses, json_t *pod)
{
    JS_EACH (address, addresses) {
        const char *canonical = cidr_address(js_str(address, ""), 0);

        if (*canonical && !strchr(js_str(address, ""), '/'))
            json_object_set(owners, canonical, pod ? pod : json_null());
    }
}

json_t *policy_pods_resolve(const json_t *summaries, const json_t *attachments)
{
    json_t *pods = json_array(), *by_identity = json_object(), *owners = json_object();
    json_t *resolved = json_array();

    JS_EACH (summary, summaries)
        json_array_append(pods, json_copy(summary));
    js_sort(pods, by_claim, NULL);
    JS_EACH (pod, pods) {
        claim(owners, js_get(pod, "addresses"), pod);
        js_del(pod, "addresses");
        json_object_set(by_identity, identity(pod), pod);
    }
    JS_EACH (attachment, attachments)
        claim(owners, js_get(attachment, "addresses"),
              json_object_get(by_identity, identity(attachment)));
    JS_EACH_KEY (address, owner, owners)
        if (json_is_object(owner))
            js_append(owner, "addresses", js_string(address));
    JS_EACH (pod, pods)
        if (js_get(pod, "addresses"))
            json_array_append(resolved, pod);
    return resolved;
}
