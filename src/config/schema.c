/* Every key of the configuration file, one a line (docs/reference/configuration.md). */
#include "config/config.h"

#include "base/clock.h"
#include "kube/dns_name.h"
#include "kube/object.h"
#include "net/address.h"
#include "net/cidr.h"
#include "net/url.h"

#include <string.h>

static const char *check_flag(const json_t *value)
{
    return text_starts(js_str(value, ""), "-") ? NULL : "a flag, such as --name=value";
}

static const char *check_audit_rule(const json_t *value)
{
    return text_among(js_str(value, "level"), "None Metadata Request RequestResponse")
               ? NULL
               : "a rule whose level is None, Metadata, Request or RequestResponse";
}

static const char *check_issuer(const json_t *value)
{
    return text_starts(js_str(value, ""), "https://") ? NULL : "a URL that starts with https://";
}

static const char *check_dns_name(const json_t *value)
{
    return is_dns_subdomain(js_str(value, "")) ? NULL
                                               : "a DNS name in lower case, without a final dot";
}

const char *config_check_dns_name(const json_t *value)
{
    return check_dns_name(value);
}

static const char *check_interval(const json_t *value)
{
    int64_t interval = config_duration(value, "");

    return interval >= SECOND && interval <= 10 * MINUTE ? NULL : "from 1s to 10m";
}

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static const char *check_key(const json_t *value)
{
    const char *key = js_str(value, ""), *slash = strchr(key, '/');

    return slash && is_dns_subdomain(key_namespace(key)) && is_dns_subdomain(slash + 1)
               ? NULL
               : "NAMESPACE/NAME";
}

static const char *check_host_key(const json_t *value)
{
    return check_key(value) && check_dns_name(value) ? "NAME or NAMESPACE/NAME" : NULL;
}

static const char *check_api_version(const json_t *value)
{
    return check_key(value) || !strchr(js_str(value, ""), '.')
               ? "GROUP/VERSION, such as cert-manager.io/v1"
               : NULL;
}

static const char *check_kind(const json_t *value)
{
    const char *kind = js_str(value, "");

    return *kind && !kind[strspn(kind, LETTERS)] ? NULL : "a kind, such as Certificate";
}

static const char *check_path(const json_t *value)
{
    const char *path = text_replace(
        text_replace(scratch_printf(".%s.", js_str(value, "")), "[].", "."), "..", " ");

    return path[strspn(path, LETTERS "._-")] || text_starts(path, ".metadata.")
               ? "a path outside metadata, such as spec.rules[].backendRefs[].name"
               : NULL;
}

static const char *check_resolver(const json_t *value)
{
    struct address address;
    bool valid = address_from_ip(&address, js_str(value, ""), 1) ||
                 address_parse(&address, js_str(value, ""));

    return valid && address_port(&address) && !address_is_wildcard(&address)
               ? NULL
               : "an IP address, with or without a port";
}

static const char *check_rate(const json_t *value)
{
    return js_int(value, "") >= 1 && js_int(value, "") <= 1000000 ? NULL : "from 1 to 1000000";
}

static const char *check_count(const json_t *value)
{
    return js_int(value, "") >= 0 ? NULL : "a count, or 0 for no limit";
}

/* To Kubernetes, 500m is half a byte. */
static const char *check_size(const json_t *value)
{
    int64_t bytes = config_bytes(value, "");

    return (!bytes || bytes >= 1024) && !text_ends(js_str(value, ""), "m")
               ? NULL
               : "a size of 1Ki or more, such as 500Mi, or 0 for no limit";
}

static const char *check_store_quota(const json_t *value)
{
    return config_bytes(value, "") >= 16 << 20 ? NULL : "16Mi or more";
}

static const char *check_port(const json_t *value)
{
    return js_int(value, "") >= 0 && js_int(value, "") <= UINT16_MAX ? NULL : "a port, or 0";
}

static const char *check_ipv4_range(const json_t *value)
{
    struct cidr range;

    return cidr_parse(js_str(value, ""), &range) && range.family == AF_INET && range.bits >= 12 &&
                   range.bits <= 27
               ? NULL
               : "an IPv4 range from /12 to /27";
}

static const char *check_node_prefix(const json_t *value)
{
    return js_int(value, "") >= 16 && js_int(value, "") <= 28 ? NULL : "from 16 to 28";
}

static const char *check_silence(const json_t *value)
{
    /* Nodes renew their leases every 10 seconds. */
    return config_duration(value, "") >= 25 * SECOND ? NULL : "25s or more";
}

static const char *check_certificate_name(const json_t *value)
{
    const char *name = js_str(value, "");

    name += text_starts(name, "*.") ? strlen("*.") : 0;
    return address_from_ip(&(struct address){0}, js_str(value, ""), 0) || is_dns_subdomain(name)
               ? NULL
               : "a DNS name in lower case, *.NAME, or an IP address";
}

static const char *check_server_url(const json_t *value)
{
    const char *text = js_str(value, "");
    struct url url;

    return text_starts(text, "https://") && !text[strspn(text, LETTERS ".-:/[]")] &&
                   url_parse(text, &url) && !*url.path &&
                   !check_certificate_name(js_string(url.host))
               ? NULL
               : "https://HOST or https://HOST:PORT, in lower case";
}

// clang-format off
const struct config_row config_schema[] = {
    {"sync.claims", CONFIG_BOOL, "true"},
    {"sync.disruptionBudgets", CONFIG_BOOL, "true"},
    {"sync.ingresses", CONFIG_BOOL, "true"},
    {"sync.networkPolicies", CONFIG_BOOL, "true"},
    {"sync.volumeSnapshots", CONFIG_BOOL, "true"},
    {"isolation.ingressClasses", CONFIG_LIST, "['*']"},
    {"isolation.ingressClasses[]", CONFIG_STRING},
    {"classes.ingressClasses[].name", CONFIG_STRING, .check = check_dns_name, .required = true},
    {"classes.ingressClasses[].default", CONFIG_BOOL},
    {"isolation.snapshotClasses", CONFIG_LIST, "['*']"},
    {"isolation.snapshotClasses[]", CONFIG_STRING},
    {"classes.snapshotClasses[].name", CONFIG_STRING, .check = check_dns_name, .required = true},
    {"classes.snapshotClasses[].default", CONFIG_BOOL},
    {"isolation.storageClasses", CONFIG_LIST, "['*']"},
    {"isolation.storageClasses[]", CONFIG_STRING},
    {"classes.storageClasses[].name", CONFIG_STRING, .check = check_dns_name, .required = true},
    {"classes.storageClasses[].default", CONFIG_BOOL},
    {"classes.ingressClasses[].controller", CONFIG_STRING, "sublet.dev/host"},
    {"classes.snapshotClasses[].driver", CONFIG_STRING, "stand-in.sublet.dev"},
    {"classes.snapshotClasses[].deletionPolicy", CONFIG_STRING, "Delete", "Delete Retain"},
    {"classes.storageClasses[].provisioner", CONFIG_STRING, "stand-in.sublet.dev"},
    {"classes.storageClasses[].allowVolumeExpansion", CONFIG_BOOL},
    {"classes.storageClasses[].reclaimPolicy", CONFIG_STRING, "Delete", "Delete Retain"},
    {"classes.storageClasses[].volumeBindingMode", CONFIG_STRING, "Immediate", "Immediate WaitForFirstConsumer"},
    {"isolation.storage.chooseVolumes", CONFIG_BOOL, "false"},
    {"isolation.storage.ownVolumes", CONFIG_BOOL, "false"},
    {"isolation.network.blocked", CONFIG_LIST, "[10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16, 'fc00::/7', 'fe80::/10']"},
    {"isolation.network.blocked[]", CONFIG_CIDR},
    {"isolation.network.clip", CONFIG_BOOL, "true"},
    {"isolation.network.fence", CONFIG_BOOL},
    {"isolation.network.ingressFrom[]", CONFIG_STRING, .check = check_dns_name},
    {"fromHost.configMaps[].from", CONFIG_STRING, .check = check_host_key, .required = true},
    {"fromHost.configMaps[].to", CONFIG_STRING, .check = check_key, .required = true},
    {"fromHost.secrets[].from", CONFIG_STRING, .check = check_host_key, .required = true},
    {"fromHost.secrets[].to", CONFIG_STRING, .check = check_key, .required = true},
    {"fromHost.services[].from", CONFIG_STRING, .check = check_host_key, .required = true},
    {"fromHost.services[].to", CONFIG_STRING, .check = check_key, .required = true},
    {"fromHost.customResources[].apiVersion", CONFIG_STRING, .check = check_api_version, .required = true},
    {"fromHost.customResources[].kind", CONFIG_STRING, .check = check_kind, .required = true},
    {"fromHost.customResources[].plural", CONFIG_STRING, .check = check_dns_name},
    {"fromHost.customResources[].definition", CONFIG_STRING, "host", "host tenant"},
    {"fromHost.customResources[].status", CONFIG_STRING, "subresource", "subresource field none"},
    {"toHost.customResources[].apiVersion", CONFIG_STRING, .check = check_api_version, .required = true},
    {"toHost.customResources[].kind", CONFIG_STRING, .check = check_kind, .required = true},
    {"toHost.customResources[].plural", CONFIG_STRING, .check = check_dns_name},
    {"toHost.customResources[].definition", CONFIG_STRING, "host", "host tenant"},
    {"toHost.customResources[].status", CONFIG_STRING, "subresource", "subresource field none"},
    {"fromHost.customResources[].namespace", CONFIG_STRING, .check = check_dns_name},
    {"fromHost.customResources[].into", CONFIG_STRING, .check = check_dns_name},
    {"fromHost.customResources[].only[]", CONFIG_STRING},
    {"toHost.customResources[].names[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].secrets[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].configMaps[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].madeSecrets[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].selectors[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].labelMaps[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].hostnames[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].verbatim[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].refuse[]", CONFIG_STRING, .check = check_path},
    {"toHost.customResources[].shared[].name", CONFIG_STRING, .required = true},
    {"toHost.customResources[].shared[].namespace", CONFIG_STRING},
    {"toHost.customResources[].shared[].kind", CONFIG_STRING},
    {"annotations.allow[]", CONFIG_STRING},
    {"annotations.presets", CONFIG_LIST, "[nginx]"},
    {"annotations.presets[]", CONFIG_STRING, .allowed = "aws cert-manager external-dns nginx"},
    {"isolation.hostnames", CONFIG_LIST, "[]"},
    {"isolation.hostnames[]", CONFIG_STRING},
    {"isolation.ingress.maxBodySize", CONFIG_QUANTITY, "4Gi", .check = check_size},
    {"isolation.ingress.maxBufferSize", CONFIG_QUANTITY, "1Mi", .check = check_size},
    {"isolation.ingress.maxTimeout", CONFIG_DURATION, "1h"},
    {"isolation.drains.blockingBudgets", CONFIG_BOOL, "false"},
    {"isolation.drains.maxHold", CONFIG_DURATION, "1h"},
    {"isolation.drains.maxGracePeriod", CONFIG_DURATION, "1h"},
    {"isolation.copies.bytes", CONFIG_QUANTITY, "256Mi", .check = check_size},
    {"isolation.copies.configmaps", CONFIG_INT, "10000", .check = check_count},
    {"isolation.copies.customResources", CONFIG_INT, "2000", .check = check_count},
    {"isolation.copies.endpointslices", CONFIG_INT, "2000", .check = check_count},
    {"isolation.copies.ingresses", CONFIG_INT, "1000", .check = check_count},
    {"isolation.copies.networkpolicies", CONFIG_INT, "1000", .check = check_count},
    {"isolation.copies.persistentvolumeclaims", CONFIG_INT, "2000", .check = check_count},
    {"isolation.copies.poddisruptionbudgets", CONFIG_INT, "1000", .check = check_count},
    {"isolation.copies.pods", CONFIG_INT, "15000", .check = check_count},
    {"isolation.copies.secrets", CONFIG_INT, "25000", .check = check_count},
    {"isolation.copies.services", CONFIG_INT, "5000", .check = check_count},
    {"isolation.copies.volumesnapshots", CONFIG_INT, "2000", .check = check_count},
    {"apiServer.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"apiServer.encryptSecrets", CONFIG_BOOL, "false"},
    {"apiServer.audit.rules[]", CONFIG_OBJECT, .check = check_audit_rule},
    {"apiServer.audit.path", CONFIG_STRING},
    {"apiServer.audit.megabytes", CONFIG_INT, "16", .check = check_rate},
    {"apiServer.audit.olderFiles", CONFIG_INT, "2", .check = check_rate},
    {"apiServer.oidc.issuerURL", CONFIG_STRING, .check = check_issuer, .required = true},
    {"apiServer.oidc.clientID", CONFIG_STRING, .required = true},
    {"apiServer.oidc.ca", CONFIG_STRING},
    {"apiServer.oidc.usernameClaim", CONFIG_STRING},
    {"apiServer.oidc.usernamePrefix", CONFIG_STRING},
    {"apiServer.oidc.groupsClaim", CONFIG_STRING},
    {"apiServer.oidc.groupsPrefix", CONFIG_STRING},
    {"apiServer.oidc.requiredClaims.*", CONFIG_STRING},
    {"apiServer.oidc.signingAlgorithms[]", CONFIG_STRING, .allowed = "RS256 RS384 RS512 ES256 ES384 ES512 PS256 PS384 PS512"},
    {"controllerManager.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"dns.clients[]", CONFIG_CIDR},
    {"dns.hostZones", CONFIG_LIST, "[cluster.local]"},
    {"dns.hostZones[]", CONFIG_STRING, .check = check_dns_name},
    {"dns.queriesPerSecond", CONFIG_INT, "5000", .check = check_rate},
    {"dns.resolvers[]", CONFIG_STRING, .check = check_resolver},
    {"dns.port", CONFIG_INT, "0", .check = check_port},
    {"dns.zone", CONFIG_STRING, "cluster.local", .check = check_dns_name},
    {"expose.names[]", CONFIG_STRING, .check = check_certificate_name},
    {"expose.service", CONFIG_STRING, "sublet", .check = check_dns_name},
    {"expose.url", CONFIG_STRING, .check = check_server_url},
    {"publish.secrets[].name", CONFIG_STRING, .check = check_dns_name, .required = true},
    {"publish.secrets[].namespace", CONFIG_STRING, .check = check_dns_name},
    {"publish.secrets[].format", CONFIG_STRING, "kubeconfig", "argocd flux kubeconfig"},
    {"publish.secrets[].labels.*", CONFIG_STRING},
    {"isolation.egress.cluster[]", CONFIG_CIDR},
    {"isolation.egress.urls[]", CONFIG_CIDR},
    {"metrics.enabled", CONFIG_BOOL, "true"},
    {"store.quota", CONFIG_QUANTITY, .check = check_store_quota},
    {"streams.route", CONFIG_STRING, "auto", .allowed = "auto direct portForward"},
    {"isolation.pods.hostNamespaces", CONFIG_BOOL, "false"},
    {"isolation.pods.hostPorts", CONFIG_BOOL, "false"},
    {"isolation.pods.privileged", CONFIG_BOOL, "false"},
    {"isolation.pods.probeHosts", CONFIG_BOOL, "false"},
    {"isolation.pods.resourceClaims", CONFIG_BOOL, "false"},
    {"isolation.pods.unconfined", CONFIG_BOOL, "false"},
    {"isolation.pods.capabilities[]", CONFIG_STRING},
    {"isolation.pods.runtimeClasses[]", CONFIG_STRING},
    {"isolation.pods.sysctls[]", CONFIG_STRING},
    {"isolation.pods.tolerations[]", CONFIG_STRING},
    {"isolation.pods.volumeTypes[]", CONFIG_STRING},
    {"isolation.pods.schedulers", CONFIG_LIST, "['*']"},
    {"isolation.pods.schedulers[]", CONFIG_STRING},
    {"isolation.endpointRanges[]", CONFIG_CIDR},
    {"isolation.externalIPRanges[]", CONFIG_CIDR},
    {"isolation.externalNames", CONFIG_BOOL, "false"},
    {"isolation.loadBalancerIPRanges[]", CONFIG_CIDR},
    {"isolation.privateReverseLookups", CONFIG_BOOL, "false"},
    {"services.ranges[]", CONFIG_CIDR},
    {"nodes.all", CONFIG_BOOL, "false"},
    {"pods.defaultServiceAccount", CONFIG_STRING, "default", .check = check_dns_name},
    {"pods.labels[]", CONFIG_STRING},
    {"pods.nodeSelector.*", CONFIG_STRING},
    {"pods.priorityClasses.*", CONFIG_STRING, .check = check_dns_name},
    {"pods.serviceAccounts.*", CONFIG_STRING, .check = check_dns_name},
    {"privateNodes.nodePrefix", CONFIG_INT, "24", .check = check_node_prefix},
    {"privateNodes.podRange", CONFIG_CIDR, "10.244.0.0/16", .check = check_ipv4_range},
    {"privateNodes.serviceRange", CONFIG_CIDR, "10.96.0.0/16", .check = check_ipv4_range},
    {"privateNodes.silenceLimit", CONFIG_DURATION, "50s", .check = check_silence},
    {"scheduler.extraArgs[]", CONFIG_STRING, .check = check_flag},
    {"verticalPodAutoscaler.enabled", CONFIG_BOOL, "false"},
    {"verticalPodAutoscaler.interval", CONFIG_DURATION, "1m", .check = check_interval},
    {0},
};
// clang-format on
