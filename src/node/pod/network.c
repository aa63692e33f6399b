#include "node/pod/network.h"

#include "base/buf.h"
#include "net/resolv_conf.h"
#include "node/resources/machine.h"

#include <string.h>

#define USUAL_HOSTS                                                                                \
    "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\nfe00::0\tip6-localnet\n"     \
    "fe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n"

enum {
    MAX_LABEL = 63,
    MAX_HOSTNAME = 64,
    MAX_SERVERS = 3,
    MAX_SEARCHES = 32
};

static const char *short_name(const json_t *pod)
{
    const json_t *names = js_select_all(pod, "spec.hostnameOverride spec.hostname metadata.name");
    char *name = scratch_strdup(text_cut(js_str(json_array_get(names, 0), ""), MAX_LABEL));

    for (size_t len = strlen(name); len && strchr("-.", name[len - 1]);)
        name[--len] = '\0';
    return name;
}

/* NULL without a subdomain, which `hostnameOverride` also sets aside. */
static const char *full_name(const struct node_options *options, const json_t *pod)
{
    const char *subdomain = js_str(pod, "spec.subdomain");

    return *subdomain && !js_get(pod, "spec.hostnameOverride")
               ? scratch_printf("%s.%s.%s.svc.%s", short_name(pod), subdomain, obj_namespace(pod),
                                options->cluster_domain)
               : NULL;
}

const char *pod_network_hostname(const struct node *node, const json_t *pod, struct err *err)
{
    const char *full = full_name(&node->options, pod);

    if (js_bool(pod, "spec.hostNetwork"))
        return "";
    if (!full || !js_bool(pod, "spec.setHostnameAsFQDN"))
        return short_name(pod);
    if (strlen(full) <= MAX_HOSTNAME)
        return full;
    return err_null(err, ERR_INVALID,
                    "failed to construct FQDN from pod hostname and cluster domain, FQDN %s is too "
                    "long (%d characters is the max, %zu characters requested)",
                    full, MAX_HOSTNAME, strlen(full));
}

const char *pod_network_hosts(const struct node_options *options, const json_t *pod,
                              const json_t *pod_ips, const char *machine_hosts)
{
    const char *full = full_name(options, pod);
    AUTO_BUF struct buf out = {0};

    if (js_bool(pod, "spec.hostNetwork")) {
        buf_printf(&out, "# Kubernetes-managed hosts file (host network).\n%s", machine_hosts);
    } else {
        buf_add_str(&out, "# Kubernetes-managed hosts file.\n" USUAL_HOSTS);
        JS_EACH (ip, pod_ips)
            buf_printf(&out, "%s\t%s%s%s\n", js_str(ip, ""), full ? full : "", full ? "\t" : "",
                       short_name(pod));
    }
    if (js_len(pod, "spec.hostAliases"))
        buf_add_str(&out, "\n# Entries added by HostAliases.\n");
    JS_EACH (alias, js_get(pod, "spec.hostAliases"))
        buf_printf(&out, "%s\t%s\n", js_str(alias, "ip"),
                   js_join(js_get(alias, "hostnames"), "\t"));
    return buf_scratch(&out);
}

static void add_new(json_t *list, const json_t *items, size_t limit)
{
    JS_EACH (item, items)
        if (json_array_size(list) < limit && !js_find(list, "", js_str(item, "")))
            json_array_append(list, item);
}

static json_t *machine_searches(const char *resolv_conf)
{
    json_t *searches = json_array();

    JS_EACH (item, resolv_conf_values(resolv_conf, "search")) {
        const char *name = js_str(item, "");
        size_t len = strlen(name) - text_ends(name, ".");

        if (len)
            js_add_str(searches, scratch_strndup(name, len));
    }
    return searches;
}

/* It replaces an earlier one of the same name. */
static void set_option(json_t *by_name, const char *option)
{
    json_object_set(by_name, scratch_strndup(option, strcspn(option, ":")), js_string(option));
}

static json_t *merge_options(const json_t *given, const json_t *pod)
{
    json_t *by_name = json_object(), *merged = json_array();

    JS_EACH (option, given)
        set_option(by_name, js_str(option, ""));
    JS_EACH (option, js_get(pod, "spec.dnsConfig.options"))
        set_option(by_name,
                   scratch_printf("%s%s%s", js_str(option, "name"),
                                  *js_str(option, "value") ? ":" : "", js_str(option, "value")));
    JS_EACH_KEY (name, option, by_name)
        json_array_append(merged, option);
    return merged;
}

static bool uses_cluster_dns(const struct node_options *options, const json_t *pod)
{
    const char *policy = js_str(pod, "spec.dnsPolicy");

    return json_array_size(options->cluster_dns) && !text_among(policy, "Default None") &&
           (text_eq(policy, "ClusterFirstWithHostNet") || !js_bool(pod, "spec.hostNetwork"));
}

json_t *pod_network_dns_from(const struct node_options *options, const json_t *pod,
                             const char *resolv_conf)
{
    const char *domain = options->cluster_domain;
    json_t *servers = json_array(), *searches = json_array(), *settings = json_array();

    if (uses_cluster_dns(options, pod)) {
        add_new(servers, options->cluster_dns, MAX_SERVERS);
        if (*domain)
            searches = json_pack("[sss]", scratch_printf("%s.svc.%s", obj_namespace(pod), domain),
                                 scratch_printf("svc.%s", domain), domain);
        add_new(searches, machine_searches(resolv_conf), MAX_SEARCHES);
        settings = json_pack("[s]", "ndots:5");
    } else if (js_is(pod, "spec.dnsPolicy", "None")) {
        /* All of it is the pod's own. */
    } else if (*resolv_conf) {
        add_new(servers, resolv_conf_values(resolv_conf, "nameserver"), MAX_SERVERS);
        add_new(searches, machine_searches(resolv_conf), MAX_SEARCHES);
        settings = resolv_conf_values(resolv_conf, "options");
    } else {
        /* Given nothing, the runtime would use the machine's file after all. */
        servers = json_pack("[s]", "127.0.0.1");
        searches = json_pack("[s]", ".");
    }
    add_new(servers, js_get(pod, "spec.dnsConfig.nameservers"), MAX_SERVERS);
    add_new(searches, js_get(pod, "spec.dnsConfig.searches"), MAX_SEARCHES);
    return json_pack("{so so so}", "servers", servers, "searches", searches, "options",
                     merge_options(settings, pod));
}

json_t *pod_network_dns(const struct node *node, const json_t *pod)
{
    return pod_network_dns_from(&node->options, pod,
                                js_str(machine_last_stats(node), "resolvConf"));
}
