/* The pod's host name, /etc/hosts and resolv.conf, and what follows from its having the tenant's
 * DNS. */
#include "sync/to_host/service/network.h"
#include "contract/host_addons.h"
#include "sync/to_host/pod/helper.h"
#include "sync/to_host/pod/translate.h"

#include <string.h>

enum {
    MAX_HOSTNAME = 63, /* a kubelet cuts `hostnameOverride` to this too */
    MAX_NAMESERVERS = 3,
    MAX_SEARCHES = 32,
    MAX_SEARCH_LINE = 2048
};

static const char *hostname_of(const json_t *pod)
{
    if (*js_str(pod, "spec.hostname"))
        return js_str(pod, "spec.hostname");

    char *hostname = scratch_strdup(text_cut(obj_name(pod), MAX_HOSTNAME));
    for (size_t len = strlen(hostname); len && strchr("-.", hostname[len - 1]); len--)
        hostname[len - 1] = '\0';
    return hostname;
}

static void translate_hostname(const struct syncer *syncer, json_t *copy, const json_t *pod)
{
    const char *hostname = hostname_of(pod), *subdomain = js_str(pod, "spec.subdomain");
    const char *fqdn = scratch_printf("%s.%s.%s.svc.%s", hostname, subdomain, obj_namespace(pod),
                                      js_str(syncer->config, "dns.zone"));

    /* The kubelet would build the full name from the host's namespace. */
    js_del_fields(copy, "spec.subdomain spec.setHostnameAsFQDN");
    js_set_str(copy, "spec.hostname", text_replace(hostname, ".", "-"));
    if (js_bool(pod, "spec.hostNetwork") || js_get(pod, "spec.hostnameOverride"))
        return;
    if (*subdomain && js_bool(pod, "spec.setHostnameAsFQDN") && strlen(fqdn) <= MAX_HOSTNAME)
        js_set_str(copy, "spec.hostnameOverride", fqdn);
    else if (strchr(hostname, '.'))
        js_set_str(copy, "spec.hostnameOverride", hostname);
    /* Its line in /etc/hosts needs the pod's address, which is known only once it runs. */
    if (*subdomain)
        helper_add(syncer, copy, hostname, fqdn);
}

static void append_new(json_t *list, const json_t *more, size_t limit)
{
    JS_EACH (item, more)
        if (json_array_size(list) < limit && !js_find(list, "", js_str(item, "")))
            json_array_append(list, item);
}

/* A kubelet drops what does not fit, where the host's API server would refuse the pod. */
static void add_searches(const struct syncer *syncer, json_t *searches, const json_t *own)
{
    append_new(searches, syncer->network ? syncer->network->searches : NULL, MAX_SEARCHES);
    append_new(searches, own, MAX_SEARCHES);
    while (strlen(js_join(searches, " ")) > MAX_SEARCH_LINE)
        json_array_remove(searches, json_array_size(searches) - 1);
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
    add_searches(syncer, js_get(config, "searches"), js_get(own, "searches"));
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
