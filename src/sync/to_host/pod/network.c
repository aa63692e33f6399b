/* The pod's host name, /etc/hosts and resolv.conf, and what follows from its having the tenant's
 * DNS. */
#include "contract/host_addons.h"
#include "sync/to_host/pod/translate.h"

#include <string.h>

#define HOSTS_HELPER "sublet-hosts"
enum {
    MAX_HOSTNAME = 63,
    MAX_FQDN = 64,
    MAX_NAMESERVERS = 3,
    NOBODY = 65534
};

/* $1 is the host name and $2 the full name. It needs nothing but a shell. */
static const char hosts_script[] =
    "while IFS= read -r line; do case $line in"
    " [0-9a-f]*\"\t$1\") printf '%s\\t%s\\t%s\\n' \"${line%%\t*}\" \"$2\" \"$1\";;"
    " *) printf '%s\\n' \"$line\";; esac; done </etc/hosts >/" HOSTS_HELPER "/hosts";

static const char *hostname_of(const json_t *pod)
{
    if (*js_str(pod, "spec.hostname"))
        return js_str(pod, "spec.hostname");

    char *hostname = scratch_strdup(text_replace(text_cut(obj_name(pod), MAX_HOSTNAME), ".", "-"));
    for (size_t len = strlen(hostname); len && hostname[len - 1] == '-'; len--)
        hostname[len - 1] = '\0';
    return hostname;
}

static json_t *hosts_helper(const struct syncer *syncer, const json_t *copy, const char *fqdn)
{
    json_t *helper =
        json_pack("{ss ss s[ssssss] s[{ss ss}] s{sb sb si sb s{s[s]} s{ss}}}", "name", HOSTS_HELPER,
                  "image", syncer->helper_image, "command", "sh", "-c", hosts_script, "sh",
                  js_str(copy, "spec.hostname"), fqdn, "volumeMounts", "name", HOSTS_HELPER,
                  "mountPath", "/" HOSTS_HELPER, "securityContext", "allowPrivilegeEscalation", 0,
                  "runAsNonRoot", 1, "runAsUser", NOBODY, "readOnlyRootFilesystem", 1,
                  "capabilities", "drop", "ALL", "seccompProfile", "type", "RuntimeDefault");

    /* Like the first container, so that it changes neither the pod's size nor its QoS class. */
    js_copy_fields(helper, json_array_get(js_get(copy, "spec.containers"), 0),
                   "resources.requests.cpu resources.requests.memory resources.limits.cpu "
                   "resources.limits.memory");
    return helper;
}

/* The line needs the pod's address, which is known only once it runs. */
static void add_fqdn_to_hosts(const struct syncer *syncer, json_t *copy, const char *fqdn)
{
    json_t *containers = js_select(copy, "spec.initContainers[]");
    json_t *init_containers = json_pack("[o]", hosts_helper(syncer, copy, fqdn));

    json_array_extend(init_containers, containers);
    json_array_extend(containers, js_get(copy, "spec.containers"));
    JS_EACH (container, containers)
        if (!js_find(js_get(container, "volumeMounts"), "mountPath", "/etc/hosts"))
            js_append(container, "volumeMounts",
                      json_pack("{ss ss ss}", "name", HOSTS_HELPER, "mountPath", "/etc/hosts",
                                "subPath", "hosts"));
    js_set(copy, "spec.initContainers", init_containers);
    /* One on disk would keep Cluster Autoscaler from removing the node. */
    js_append(copy, "spec.volumes",
              json_pack("{ss s{ss}}", "name", HOSTS_HELPER, "emptyDir", "medium", "Memory"));
}

json_t *pod_hosts_helper(const json_t *copy, const json_t *pod)
{
    return js_len(copy, "spec.initContainers") > js_len(pod, "spec.initContainers")
               ? js_find(js_get(copy, "spec.initContainers"), "name", HOSTS_HELPER)
               : NULL;
}

static void translate_hostname(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *hostname = hostname_of(pod), *subdomain = js_str(pod, "spec.subdomain");
    const char *fqdn = scratch_printf("%s.%s.%s.svc.%s", hostname, subdomain, obj_namespace(pod),
                                      js_str(syncer->config, "dns.zone"));

    /* The kubelet would build the full name from the host's namespace. */
    js_del_fields(copy, "spec.subdomain spec.setHostnameAsFQDN");
    js_set_str(copy, "spec.hostname", hostname);
    if (!*subdomain || js_bool(pod, "spec.hostNetwork"))
        return;
    if (js_bool(pod, "spec.setHostnameAsFQDN") && strlen(fqdn) <= MAX_FQDN)
        js_set_str(copy, "spec.hostnameOverride", fqdn);
    else if (syncer->helper_image)
        add_fqdn_to_hosts(syncer, copy, fqdn);
}

static void append_new(json_t *list, const json_t *more, size_t limit)
{
    JS_EACH (item, more)
        if (json_array_size(list) < limit && !js_find(list, "", js_str(item, "")))
            json_array_append(list, item);
}

static void translate_dns(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *policy = js_str(pod, "spec.dnsPolicy"), *zone = js_str(syncer->config, "dns.zone");
    const json_t *own = js_get(pod, "spec.dnsConfig");

    if (text_among(policy, "Default None") ||
        (js_bool(pod, "spec.hostNetwork") && !text_eq(policy, "ClusterFirstWithHostNet")))
        return;
    /* The host's cluster DNS would answer with the host's Services. */
    if (!syncer->dns_ip) {
        js_set_str(copy, "spec.dnsPolicy", "Default");
        return;
    }

    json_t *config = json_pack("{s[s] s[sss] s[]}", "nameservers", syncer->dns_ip, "searches",
                               scratch_printf("%s.svc.%s", obj_namespace(pod), zone),
                               scratch_printf("svc.%s", zone), zone, "options");
    append_new(js_get(config, "nameservers"), js_get(own, "nameservers"), MAX_NAMESERVERS);
    append_new(js_get(config, "searches"), js_get(own, "searches"), SIZE_MAX);
    if (!js_find(js_get(own, "options"), "name", "ndots"))
        js_append(config, "options", json_pack("{ss ss}", "name", "ndots", "value", "5"));
    json_array_extend(js_get(config, "options"), js_get(own, "options"));
    js_set_str(copy, "spec.dnsPolicy", "None");
    js_set(copy, "spec.dnsConfig", config);
}

void pod_translate_network(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    translate_hostname(syncer, copy, pod);
    translate_dns(syncer, copy, pod);
}

/* A sidecar would look for its mesh's control plane in the tenant's DNS, and never get ready. */
void pod_opt_out_of_meshes(const json_t *config, json_t *copy)
{
    if (!js_find(js_get(config, "pods.labels"), "", ISTIO_INJECT_LABEL))
        obj_set_label(copy, ISTIO_INJECT_LABEL, "false");
    if (!obj_annotation(copy, LINKERD_INJECT_ANNOTATION) &&
        !js_find(js_get(config, "annotations.allow"), "", LINKERD_INJECT_ANNOTATION))
        obj_set_annotation(copy, LINKERD_INJECT_ANNOTATION, "disabled");
}
