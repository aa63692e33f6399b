/* Every key of the configuration file, one a row. docs/reference/configuration.md is made of them.
 */
#include "config/config.h"

#include "base/clock.h"
#include "config/checks.h"
#include "config/manifests.h"
#include "contract/synced_kinds.h"
#include "kube/dns_name.h"
#include "kube/object.h"
#include "kube/quantity.h"
#include "net/address.h"
#include "net/cidr.h"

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

static const char *check_interval(const json_t *value)
{
    int64_t interval = config_duration(value, "");

    return interval >= SECOND && interval <= 10 * MINUTE ? NULL : "from 1s to 10m";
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

static const char *check_size(const json_t *value)
{
    return quantity_is_size(quantity_text(value), "1Ki")
               ? NULL
               : "a size of 1Ki or more, such as 500Mi, or 0 for no limit";
}

static const char *check_store_quota(const json_t *value)
{
    return config_bytes(value, "") >= 16 << 20 ? NULL : "16Mi or more";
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

#define ROW(...) CONFIG_ADD(rows, __VA_ARGS__)

static void add_api_server(struct buf *rows)
{
    ROW("apiServer.extraArgs[]", CONFIG_STRING, .check = check_flag,
        .help = "Further flags for kube-apiserver, each as `--name=value`.");
    ROW("apiServer.encryptSecrets", CONFIG_BOOL, "false", .open = true,
        .closed_by = "config.apiServer.encryptSecrets",
        .help = "Stores Secrets [encrypted](security.md#secrets-at-rest).");
    ROW("apiServer.audit.rules[]", CONFIG_OBJECT, .check = check_audit_rule,
        .help = "The rules of a Kubernetes audit Policy. With any rule, the API server keeps an "
                "audit log.");
    ROW("apiServer.audit.path", CONFIG_STRING,
        .help = "Where the audit log goes. The default is `log/audit.log` in the data folder.");
    ROW("apiServer.audit.megabytes", CONFIG_INT, "16", .check = check_rate,
        .help = "The size at which the audit log is rotated.");
    ROW("apiServer.audit.olderFiles", CONFIG_INT, "2", .check = check_rate,
        .help = "How many older files of the audit log are kept.");
    ROW("apiServer.oidc.issuerURL", CONFIG_STRING, .check = check_issuer, .required = true,
        .help = "Accepts ID tokens from this OpenID Connect provider.");
    ROW("apiServer.oidc.clientID", CONFIG_STRING, .required = true,
        .help = "The audience that those tokens must have.");
    ROW("apiServer.oidc.ca", CONFIG_STRING,
        .help = "The provider's CA, as PEM. By default the system's CAs are trusted.");
    ROW("apiServer.oidc.usernameClaim", CONFIG_STRING,
        .help = "As kube-apiserver's `--oidc-username-claim`.");
    ROW("apiServer.oidc.usernamePrefix", CONFIG_STRING,
        .help = "As kube-apiserver's `--oidc-username-prefix`.");
    ROW("apiServer.oidc.groupsClaim", CONFIG_STRING,
        .help = "As kube-apiserver's `--oidc-groups-claim`.");
    ROW("apiServer.oidc.groupsPrefix", CONFIG_STRING,
        .help = "As kube-apiserver's `--oidc-groups-prefix`.");
    ROW("apiServer.oidc.requiredClaims.*", CONFIG_STRING,
        .help = "As kube-apiserver's `--oidc-required-claim`.");
    ROW("apiServer.oidc.signingAlgorithms[]", CONFIG_STRING,
        .allowed = "RS256 RS384 RS512 ES256 ES384 ES512 PS256 PS384 PS512",
        .help = "As kube-apiserver's `--oidc-signing-algs`.");
    ROW("apiServer.oidc.scopes[]", CONFIG_STRING,
        .help = "Further scopes that a [published kubeconfig](tenants.md#published-kubeconfigs) "
                "asks for, such as `email` and `groups`.");
    ROW("controllerManager.extraArgs[]", CONFIG_STRING, .check = check_flag,
        .help = "Further flags for kube-controller-manager, with `--controllers=upstream`.");
    ROW("store.quota", CONFIG_QUANTITY, .check = check_store_quota,
        .help =
            "The most that the objects in the built-in store may take. The minimum is `16Mi`. The "
            "default is [derived](storage.md#the-quota) from the memory limit and the volume.");
    ROW("expose.names[]", CONFIG_STRING, .check = check_certificate_name,
        .help = "Further DNS names, wildcards and IP addresses for the certificate.");
    ROW("expose.service", CONFIG_STRING, "sublet", .check = check_dns_name,
        .help =
            "The host Service that leads to the tenant's pod. Its names go in the certificate.");
    ROW("expose.url", CONFIG_STRING, .check = check_server_url,
        .help = "The server in [published kubeconfigs](tenants.md#published-kubeconfigs), as "
                "`https://HOST[:PORT]`. HOST goes in the certificate.");
    ROW("expose.router.domain", CONFIG_STRING, .check = check_router_domain, .required = true,
        .help = "The domain of a [router](router.md). `HOST-NAMESPACE.DOMAIN` goes in the "
                "certificate, and makes the default of `expose.url`.");
    ROW("expose.router.port", CONFIG_INT, .check = check_port,
        .help = "The port in that URL. The default is 443.");
    ROW("publish.secrets", CONFIG_LIST,
        .help = "Host Secrets in which to keep a [kubeconfig](tenants.md#published-kubeconfigs).");
    ROW("publish.secrets[].name", CONFIG_STRING, .check = check_dns_name, .required = true,
        .help = "The Secret's name.");
    ROW("publish.secrets[].namespace", CONFIG_STRING, .check = check_dns_name,
        .help = "Its namespace. The default is the tenant's host namespace.");
    ROW("publish.secrets[].format", CONFIG_STRING, "kubeconfig", "argocd flux kubeconfig",
        .help = "The layout of its keys.");
    ROW("publish.secrets[].certificate", CONFIG_BOOL,
        .help = "Keeps the administrator's certificate in a `kubeconfig`, though OIDC is set.");
    ROW("publish.secrets[].labels.*", CONFIG_STRING, .help = "Its labels.");
}

static const char *check_role(const json_t *value)
{
    return strpbrk(js_str(value, ""), "/%") ? "the name of a ClusterRole" : NULL;
}

static const char *check_filled(const json_t *value)
{
    return *js_str(value, "") ? NULL : "a name";
}

static const char *check_granted_role(const json_t *value)
{
    return check_filled(value) ? check_filled(value) : check_role(value);
}

static const char *check_login_lifetime(const json_t *value)
{
    int64_t lifetime = config_duration(value, "");

    return lifetime >= 5 * MINUTE && lifetime <= 24 * HOUR ? NULL : "from 5m to 24h";
}

static const char *check_counter(const json_t *value)
{
    return js_int(value, "") >= 0 ? NULL : "0 or more";
}

static void add_access(struct buf *rows)
{
    ROW("access.hostUsersRole", CONFIG_STRING, "cluster-admin", .check = check_role,
        .help = "The ClusterRole of everybody who [connects](../how-to/connect.md) from the host. "
                "An empty one gives none.");
    ROW("access.lifetime", CONFIG_DURATION, "1h", .check = check_login_lifetime,
        .help = "How long their certificates last, from `5m` to `24h`.");
    ROW("access.roles", CONFIG_LIST, .open = true, .closed_by = "config.access",
        .help = "Roles that sublet keeps bound in the tenant.");
    ROW("access.roles[].clusterRole", CONFIG_STRING, .check = check_granted_role, .required = true,
        .help = "A ClusterRole of the tenant's.");
    ROW("access.roles[].namespace", CONFIG_STRING, .check = check_dns_name,
        .help = "The one namespace in which it holds, once that exists. The default is all.");
    ROW("access.roles[].groups[]", CONFIG_STRING, .check = check_filled,
        .help = "The groups that have it.");
    ROW("access.roles[].users[]", CONFIG_STRING, .check = check_filled,
        .help = "The users that have it. The host's user `ann` is `host:ann`.");
    ROW("rotation.credentials", CONFIG_INT, .check = check_counter, .open = true,
        .help = "Raise it to [revoke all kubeconfigs](../how-to/revoke-access.md).");
    ROW("rotation.serviceAccountKey", CONFIG_INT, .check = check_counter, .open = true,
        .help = "Raise it to replace the key that signs service-account tokens.");
    ROW("rotation.authorities", CONFIG_INT, .check = check_counter, .open = true,
        .help = "Raise it to replace all certificate authorities.");
    ROW("rotation.overlap", CONFIG_DURATION, .open = true, .closed_by = "config.rotation.overlap",
        .help = "How long the old ones then work. The default is 0 for credentials, and 25 hours "
                "for the others.");
}

static void add_pods(struct buf *rows)
{
    ROW("pods.defaultServiceAccount", CONFIG_STRING, "default", .check = check_dns_name,
        .help = "The host account that copies run as. Its token is never mounted.");
    ROW("pods.labels[]", CONFIG_STRING,
        .help = "Label keys that copies also carry unchanged, for log and cost tools.");
    ROW("pods.nodeSelector.*", CONFIG_STRING,
        .help = "Confines every pod to the host's nodes with these labels.");
    ROW("pods.priorityClasses.*", CONFIG_STRING, .check = check_dns_name,
        .help = "Maps a tenant's PriorityClass to one of the host's. Other classes have no effect "
                "on the host.");
    ROW("pods.serviceAccounts.*", CONFIG_STRING, .check = check_dns_name,
        .help = "Maps a tenant's `NAMESPACE/ACCOUNT` to a host account, for cloud identity.");
    ROW("nodes.all", CONFIG_BOOL, "true",
        .help = "Shows every host node that the tenant [may use](scheduling.md#nodes), not only "
                "those that run its pods.");
    ROW("scheduler.enabled", CONFIG_BOOL, "false", .open = true, .closed_by = "config.scheduler",
        .help = "Runs [kube-scheduler](scheduling.md#schedulers-in-the-tenant) for the tenant's "
                "pods. A tenant with "
                "private nodes always does.");
    ROW("scheduler.extraArgs[]", CONFIG_STRING, .check = check_flag,
        .help = "Further flags for kube-scheduler.");
    ROW("nodes.kubeletTLS.ca", CONFIG_STRING,
        .help = "Further authorities, as PEM, for the certificates of [the host's "
                "kubelets](../how-to/monitor-workloads.md#kubelet-certificates).");
    ROW("nodes.kubeletTLS.insecureSkipVerify", CONFIG_BOOL, "false",
        .help =
            "Sends sublet's host credentials to kubelets without verifying their certificates.");
    ROW("metrics.enabled", CONFIG_BOOL, "true", .open = true, .closed_by = "config.metrics",
        .help = "Serves [`metrics.k8s.io`](autoscaling.md#kubectl-top) in the tenant while the "
                "host has it.");
    ROW("verticalPodAutoscaler.enabled", CONFIG_BOOL, "false", .open = true,
        .closed_by = "config.verticalPodAutoscaler",
        .help =
            "Installs and runs the [VerticalPodAutoscaler](autoscaling.md#verticalpodautoscaler).");
    ROW("verticalPodAutoscaler.interval", CONFIG_DURATION, "1m", .check = check_interval,
        .open = true, .closed_by = "config.verticalPodAutoscaler",
        .help = "How often the autoscaler reads usage, from `1s` to `10m`.");
    ROW("isolation.pods.hostNamespaces", CONFIG_BOOL, "false",
        .help = "Allows `hostNetwork`, `hostPID` and `hostIPC`.");
    ROW("isolation.pods.hostPorts", CONFIG_BOOL, "false", .help = "Allows `hostPort`.");
    ROW("isolation.pods.privileged", CONFIG_BOOL, "false",
        .help = "Allows privileged and HostProcess containers, and GMSA credentials.");
    ROW("isolation.pods.probeHosts", CONFIG_BOOL, "false",
        .help = "Allows `host` in probes and hooks.");
    ROW("isolation.pods.resourceClaims", CONFIG_BOOL, "false",
        .help = "Allows `resourceClaims` without `isolation.deviceClasses`, for claims that you "
                "sync as custom resources.");
    ROW("isolation.pods.unconfined", CONFIG_BOOL, "false",
        .help = "Allows unconfined seccomp and AppArmor profiles, any SELinux options, and an "
                "unmasked `/proc`.");
    ROW("isolation.pods.capabilities[]", CONFIG_STRING,
        .help = "Allows capabilities beyond Pod Security *baseline*.");
    ROW("isolation.pods.runtimeClasses[]", CONFIG_STRING,
        .help = "The host's [RuntimeClasses](sync.md#runtimeclasses) that the tenant sees, and "
                "whose handlers it may use.");
    ROW("isolation.pods.sysctls[]", CONFIG_STRING, .help = "Allows sysctls beyond *baseline*.");
    ROW("isolation.pods.tolerations[]", CONFIG_STRING,
        .help =
            "Allows tolerations of these taint keys. Other tolerations are left out of the copy.");
    ROW("isolation.pods.volumeTypes[]", CONFIG_STRING,
        .help = "Allows further volume and projection types, such as `hostPath`, `nfs` or `csi`.");
    ROW("isolation.pods.schedulers", CONFIG_LIST, "[]",
        .help =
            "Allows these schedulers of the host, besides the default one. A pod that names any "
            "other waits for it [in the tenant](scheduling.md#schedulers-in-the-tenant).");
    ROW("isolation.pods.schedulers[]", CONFIG_STRING);
    ROW("isolation.pods.fields", CONFIG_LIST, "[]",
        .help = "Allows these fields of pods, containers and security contexts, which sublet does "
                "not know to be harmless. They reach the host unchanged.");
    ROW("isolation.pods.fields[]", CONFIG_STRING);
}

static void add_services(struct buf *rows)
{
    ROW("services.ranges[]", CONFIG_CIDR,
        .help = "The host's service ranges. By default they are learned from the host.");
    ROW("dns.clients[]", CONFIG_CIDR,
        .help =
            "The ranges that [may query](security.md#who-may-query-dns) the tenant's DNS. If you "
            "list any, the list alone decides. By default the tenant's pods and their nodes may.");
    ROW("dns.hostZones", CONFIG_LIST, "[cluster.local]",
        .help = "The host's cluster domains. They are never forwarded.");
    ROW("dns.hostZones[]", CONFIG_STRING, .check = check_dns_name);
    ROW("dns.queriesPerSecond", CONFIG_INT, "5000", .check = check_rate,
        .help = "The limit for each client address.");
    ROW("dns.resolvers[]", CONFIG_STRING, .check = check_resolver,
        .help = "Where queries for other names go, each as `IP` or `IP:PORT`. With an empty list, "
                "other names do not exist. The default is those of `/etc/resolv.conf`.");
    ROW("dns.searches[]", CONFIG_STRING, .check = check_dns_name,
        .help = "The search domains that pods get after the cluster's own. The default is those "
                "of `/etc/resolv.conf`, without the host's cluster domains.");
    ROW("dns.port", CONFIG_INT, "0", .check = check_port,
        .help = "The port that DNS listens on. `0` picks one, or 1053 in a tenant's pod.");
    ROW("dns.separatePod", CONFIG_BOOL, "true",
        .help = "Whether a tenant inside the host has a [DNS pod](networking.md#the-dns-pod).");
    ROW("dns.zone", CONFIG_STRING, "cluster.local", .check = check_dns_name, .open = true,
        .help = "The tenant's cluster domain.");
    ROW("streams.route", CONFIG_STRING, "auto", .allowed = "auto direct portForward",
        .help = "How the API server [reaches pods and "
                "Services](networking.md#webhooks-aggregated-apis-and-proxies). `auto` means "
                "`direct` when `serve` runs in a pod.");
    ROW("isolation.endpointRanges[]", CONFIG_CIDR,
        .help = "Addresses that hand-made endpoints may have, besides those of the tenant's pods.");
    ROW("isolation.externalIPRanges[]", CONFIG_CIDR,
        .help = "What a Service may ask for in `externalIPs`.");
    ROW("isolation.externalNames", CONFIG_BOOL, "false",
        .help = "Copies ExternalName Services and FQDN endpoints to the host, for its Ingresses.");
    ROW("isolation.loadBalancerIPRanges[]", CONFIG_CIDR,
        .help = "What a Service may ask for in `loadBalancerIP`.");
    ROW("isolation.privateReverseLookups", CONFIG_BOOL, "false",
        .help = "Forwards reverse lookups of private addresses outside the service ranges.");
    ROW("isolation.egress.cluster[]", CONFIG_CIDR,
        .help = "Further ranges that proxy requests, and webhooks given by Service, may reach.");
    ROW("isolation.egress.urls[]", CONFIG_CIDR,
        .help = "Further ranges that webhooks given by URL may reach.");
}

static void add_volumes_and_ingresses(struct buf *rows)
{
    ROW("classes.storageClasses[].name", CONFIG_STRING, .check = check_dns_name, .required = true,
        .help = "A StorageClass to show if sublet cannot read the host's.");
    ROW("classes.storageClasses[].default", CONFIG_BOOL,
        .help = "Whether it is the default class.");
    ROW("classes.storageClasses[].provisioner", CONFIG_STRING, "stand-in.sublet.dev",
        .help = "Its `provisioner`.");
    ROW("classes.storageClasses[].allowVolumeExpansion", CONFIG_BOOL,
        .help = "Its `allowVolumeExpansion`.");
    ROW("classes.storageClasses[].reclaimPolicy", CONFIG_STRING, "Delete", "Delete Retain",
        .help = "Its `reclaimPolicy`.");
    ROW("classes.storageClasses[].volumeBindingMode", CONFIG_STRING, "Immediate",
        "Immediate WaitForFirstConsumer", .help = "Its `volumeBindingMode`.");
    ROW("classes.ingressClasses[].name", CONFIG_STRING, .check = check_dns_name, .required = true,
        .help = "An IngressClass to show if sublet cannot read the host's.");
    ROW("classes.ingressClasses[].default", CONFIG_BOOL,
        .help = "Whether it is the default class.");
    ROW("classes.ingressClasses[].controller", CONFIG_STRING, "sublet.dev/host",
        .help = "Its `controller`.");
    ROW("classes.snapshotClasses[].name", CONFIG_STRING, .check = check_dns_name, .required = true,
        .help = "A VolumeSnapshotClass to show if sublet cannot read the host's.");
    ROW("classes.snapshotClasses[].default", CONFIG_BOOL,
        .help = "Whether it is the default class.");
    ROW("classes.snapshotClasses[].driver", CONFIG_STRING, "stand-in.sublet.dev",
        .help = "Its `driver`.");
    ROW("classes.snapshotClasses[].deletionPolicy", CONFIG_STRING, "Delete", "Delete Retain",
        .help = "Its `deletionPolicy`.");
    ROW("isolation.storageClasses", CONFIG_LIST, "['*']",
        .help = "The StorageClasses and VolumeAttributesClasses that the tenant sees and may use. "
                "A [class without a provisioner](kinds.md#classes) must be spelled out.");
    ROW("isolation.storageClasses[]", CONFIG_STRING);
    ROW("isolation.ingressClasses", CONFIG_LIST, "['*']",
        .help = "The IngressClasses that the tenant sees and may use.");
    ROW("isolation.ingressClasses[]", CONFIG_STRING);
    ROW("isolation.snapshotClasses", CONFIG_LIST, "['*']",
        .help = "The VolumeSnapshotClasses that the tenant sees and may use.");
    ROW("isolation.snapshotClasses[]", CONFIG_STRING);
    ROW("isolation.deviceClasses[]", CONFIG_STRING,
        .help =
            "The DeviceClasses that the tenant sees and may [claim "
            "devices](../how-to/grant-devices.md) of. Without any, no ResourceClaim is copied.");
    ROW("isolation.storage.chooseVolumes", CONFIG_BOOL, "false",
        .help = "Allows a claim's `volumeName` and `selector`, and a snapshot's "
                "`volumeSnapshotContentName`. They then name the host's objects. The tenant can "
                "name its own volumes and contents without this key.");
    ROW("isolation.storage.ownVolumes", CONFIG_BOOL, "true",
        .help = "Allows [PersistentVolumes that are made in the tenant](kinds.md#static-volumes). "
                "With `false`, new ones are refused, and no further claim binds to one.");
    ROW("isolation.gateways[]", CONFIG_STRING, .check = check_key,
        .help =
            "The host's Gateways that the tenant's [routes](kinds.md#routes) may attach to, each "
            "as `NAMESPACE/NAME`. Without any, no route is copied.");
    ROW("isolation.hostnames", CONFIG_LIST, "[]",
        .help = "The [host names](kinds.md#host-names) that Ingresses, routes and annotations may "
                "claim, such as `*.blue.example.com`.");
    ROW("isolation.hostnames[]", CONFIG_STRING);
    ROW("isolation.network.blocked", CONFIG_LIST,
        "[10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, "
        "192.0.0.0/24, 192.0.2.0/24, 192.88.99.0/24, 192.168.0.0/16, 198.18.0.0/15, "
        "198.51.100.0/24, 203.0.113.0/24, 240.0.0.0/4, '2001::/23', '2001:db8::/32', '2002::/16', "
        "'3fff::/20', 'fc00::/7', 'fe80::/10']",
        .help = "The ranges that the tenant's NetworkPolicies cannot open. The default is the "
                "private, shared, link-local and reserved ranges, and Azure's platform address.");
    ROW("isolation.network.blocked[]", CONFIG_CIDR);
    ROW("isolation.network.allowEgress[]", CONFIG_CIDR,
        .help = "Ranges that the tenant's pods may reach although they are blocked.");
    ROW("isolation.network.allowIngress[]", CONFIG_CIDR,
        .help = "Ranges that may reach the tenant's pods although they are blocked.");
    ROW("isolation.network.clip", CONFIG_BOOL, "true",
        .help = "[Narrows](kinds.md#network-policies) the tenant's NetworkPolicies.");
    ROW("isolation.network.fence", CONFIG_BOOL,
        .help =
            "Also confines the pods that no policy of the tenant selects. By default it is on if "
            "sublet may write NetworkPolicies. With `true`, no pod starts while sublet lacks that "
            "permission. A tenant inside the host takes this from `networkPolicy.enabled`.");
    ROW("isolation.network.ingressFrom[]", CONFIG_STRING, .check = check_dns_name,
        .help = "Host namespaces whose pods may reach the tenant's pods, such as the ingress "
                "controller's. While it is empty, the backends of Ingresses are [open to any "
                "source](kinds.md#traffic-from-outside).");
    ROW("annotations.allow[]", CONFIG_STRING,
        .help = "Further annotation keys that reach the host. A final `*` stands for any text.");
    ROW("annotations.presets", CONFIG_LIST, "[autoscalers, nginx]",
        .help = "The sets of [annotations](kinds.md#annotations) that reach the host.");
    ROW("annotations.presets[]", CONFIG_STRING,
        .allowed = "autoscalers aws cert-manager external-dns nginx");
}

static void add_limits(struct buf *rows)
{
    ROW("isolation.ingress.maxBodySize", CONFIG_QUANTITY, "4Gi", .check = check_size,
        .help =
            "The largest request body that [nginx annotations](kinds.md#annotations) may allow.");
    ROW("isolation.ingress.maxBufferSize", CONFIG_QUANTITY, "1Mi", .check = check_size,
        .help = "The largest buffer that nginx annotations may ask for.");
    ROW("isolation.ingress.maxTimeout", CONFIG_DURATION, "1h",
        .help = "The longest timeout that nginx annotations may ask for.");
    ROW("isolation.drains.blockingBudgets", CONFIG_BOOL, "false",
        .help = "Copies a [disruption budget](kinds.md#disruption-budgets-and-drains) unchanged "
                "even if it never allows an eviction.");
    ROW("isolation.drains.maxHold", CONFIG_DURATION, "1h",
        .help = "How long budgets may keep a pod on a cordoned node.");
    ROW("isolation.drains.maxGracePeriod", CONFIG_DURATION, "1h",
        .help = "The longest grace period on the host.");
    ROW("isolation.copies.bytes", CONFIG_QUANTITY, "256Mi", .check = check_size,
        .help =
            "The total size of the tenant's [objects on the host](limits.md#objects-on-the-host).");
    ROW("isolation.copies.customResources", CONFIG_INT, "2000", .check = check_count,
        .help = "The number of the tenant's objects of each custom kind on the host.");
}

static void add_synced_kinds(struct buf *rows)
{
    SYNCED_KINDS_EACH (kind) {
        const struct resource *resource = kind->resource;

        if (kind->config_key)
            ROW(kind->config_key, CONFIG_BOOL, "true", .open = true, .closed_by = "config.sync",
                .help = scratch_printf("Whether each %s is copied to the host.", resource->kind));
        ROW(scratch_printf("isolation.copies.%s", resource->plural), CONFIG_INT,
            scratch_printf("%d", kind->max_copies), .check = check_count,
            .help = scratch_printf("The number of the tenant's %s objects on the host.",
                                   resource->kind));
    }
}

static void add_custom_kind(struct buf *rows, const char *way)
{
    const char *item = scratch_printf("%s.customResources[]", way);

    ROW(scratch_printf("%s.apiVersion", item), CONFIG_STRING, .check = check_api_version,
        .required = true, .help = "The kind's group and version.");
    ROW(scratch_printf("%s.kind", item), CONFIG_STRING, .check = check_kind, .required = true,
        .help = "The kind.");
    ROW(scratch_printf("%s.plural", item), CONFIG_STRING, .check = check_dns_name,
        .help = "The resource's name. By default it is guessed from the kind.");
    ROW(scratch_printf("%s.definition", item), CONFIG_STRING, "host", "host tenant",
        .help = "Who installs the CRD in the tenant. With `host`, sublet installs the host's CRD, "
                "cut down to this version. If sublet cannot read CRDs, it installs one without a "
                "schema. With `tenant`, the tenant installs it, at any time. sublet never changes "
                "a CRD that the tenant made.");
    ROW(scratch_printf("%s.status", item), CONFIG_STRING, "subresource", "subresource field none",
        .help = "Where the status is. `field` is for a CRD without the status subresource.");
}

static void add_import(struct buf *rows, const char *list, const char *kind)
{
    ROW(scratch_printf("fromHost.%s[].from", list), CONFIG_STRING, .check = check_host_key,
        .required = true,
        .help = scratch_printf("A host %s to show in the tenant, as `NAME` in the host namespace "
                               "or as `NAMESPACE/NAME`.",
                               kind));
    ROW(scratch_printf("fromHost.%s[].to", list), CONFIG_STRING, .check = check_key,
        .required = true, .help = "Its `NAMESPACE/NAME` in the tenant.");
}

static void add_to_host(struct buf *rows)
{
    add_custom_kind(rows, "toHost");
    ROW("toHost.customResources[].names[]", CONFIG_STRING, .check = check_path,
        .help = "Paths of names to translate. If a path ends in `.name`, a `namespace` beside it "
                "must be the object's own. A `kind` beside it must not start with `Cluster`.");
    ROW("toHost.customResources[].secrets[]", CONFIG_STRING, .check = check_path,
        .help = "Paths of names of Secrets, which are translated. The Secret is copied to the host "
                "first.");
    ROW("toHost.customResources[].configMaps[]", CONFIG_STRING, .check = check_path,
        .help = "Paths of names of ConfigMaps, which are translated. The ConfigMap is copied to "
                "the host first.");
    ROW("toHost.customResources[].madeSecrets[]", CONFIG_STRING, .check = check_path,
        .help = "Paths that name a Secret which the host's controller makes. The Secret [appears "
                "in the tenant](kinds.md#secrets-that-the-hosts-controllers-make).");
    ROW("toHost.customResources[].selectors[]", CONFIG_STRING, .check = check_path,
        .help = "Paths of label selectors. They are confined to the object's namespace. An absent "
                "one stays absent.");
    ROW("toHost.customResources[].labelMaps[]", CONFIG_STRING, .check = check_path,
        .help = "Paths of plain maps of labels, which are treated as selectors.");
    ROW("toHost.customResources[].hostnames[]", CONFIG_STRING, .check = check_path,
        .help =
            "Paths of DNS names, which are checked against `isolation.hostnames`. An object with "
            "no name counts as claiming all names. [Well-known kinds](kinds.md#host-names) are "
            "checked without this key, and an empty list turns that off.");
    ROW("toHost.customResources[].verbatim[]", CONFIG_STRING, .check = check_path,
        .help = "Paths that reach the host as written although they look like references. Each "
                "covers everything below it.");
    ROW("toHost.customResources[].refuse[]", CONFIG_STRING, .check = check_path,
        .help = "Paths that must not be set.");
    ROW("toHost.customResources[].shared", CONFIG_LIST,
        .help = "Host objects that a reference in `names` may name all the same. Each has a "
                "`name`, and a `namespace` or a `kind`.");
    ROW("toHost.customResources[].shared[].name", CONFIG_STRING, .required = true,
        .help = "The host object's name.");
    ROW("toHost.customResources[].shared[].namespace", CONFIG_STRING, .help = "Its namespace.");
    ROW("toHost.customResources[].shared[].kind", CONFIG_STRING, .help = "Its kind.");
}

static void add_from_host(struct buf *rows)
{
    add_import(rows, "configMaps", "ConfigMap");
    add_import(rows, "secrets", "Secret");
    add_import(rows, "services", "Service");
    add_custom_kind(rows, "fromHost");
    ROW("fromHost.customResources[].namespace", CONFIG_STRING, .check = check_dns_name,
        .help = "The host namespace to read. The default is the tenant's.");
    ROW("fromHost.customResources[].into", CONFIG_STRING, .check = check_dns_name,
        .help = "The namespace in the tenant. For a cluster-scoped kind, leave out this and "
                "`namespace`.");
    ROW("fromHost.customResources[].only[]", CONFIG_STRING,
        .help = "The names to show. The default is all.");
}

static void add_private_nodes(struct buf *rows)
{
    ROW("privateNodes.podRange", CONFIG_CIDR, "10.244.0.0/16", .check = check_ipv4_range,
        .help = "The addresses of pods.");
    ROW("privateNodes.nodePrefix", CONFIG_INT, "24", .check = check_node_prefix,
        .help = "The prefix length of each node's part of that range.");
    ROW("privateNodes.serviceRange", CONFIG_CIDR, "10.96.0.0/16", .check = check_ipv4_range,
        .help = "The addresses of Services. The start of the range cannot change later.");
    ROW("privateNodes.silenceLimit", CONFIG_DURATION, "50s", .check = check_silence,
        .help = "How long a node may be silent before it counts as failed. The minimum is `25s`.");
}

static void add_backup(struct buf *rows)
{
    ROW("backup.url", CONFIG_STRING, .check = check_bucket_url, .required = true,
        .help = "Turns [backups](backups.md) on. They go to `HOST-NAMESPACE/NAME/` under this "
                "`s3://BUCKET/PATH`, so tenants can share it.");
    ROW("backup.secret", CONFIG_STRING, .check = check_host_key,
        .help = "The host Secret with the bucket's [credentials](backups.md#credentials), as "
                "`NAME` in the host namespace or as `NAMESPACE/NAME`. Without it, they come from "
                "the environment of `serve`.");
    ROW("backup.schedule", CONFIG_STRING, "@every 24h", .check = check_schedule,
        .help = "As a CronJob's schedule. It is in UTC, unless it starts with `CRON_TZ=ZONE`.");
    ROW("backup.keep", CONFIG_INT, "7", .check = check_rate,
        .help = "How many of the newest backups are kept.");
    ROW("backup.keepFor", CONFIG_DURATION, .help = "Backups younger than this are kept too.");
    ROW("backup.recipients[]", CONFIG_STRING, .check = check_age_recipient,
        .help = "Public keys of age, to which backups are [encrypted](backups.md#encryption).");
    ROW("backup.volumes", CONFIG_BOOL, "true",
        .help = "Takes a [VolumeSnapshot of each claim](backups.md#volumes), if the host has "
                "that kind.");
    ROW("backup.snapshotClass", CONFIG_STRING, .check = check_dns_name,
        .help = "The host's class for those. By default the host chooses.");
}

static void add_hibernation(struct buf *rows)
{
    ROW("hibernation.after", CONFIG_DURATION, .open = true, .closed_by = "config.hibernation",
        .help = "The time without a person's request after which the tenant "
                "[hibernates](sleep.md#hibernation). By default it never does.");
    ROW("hibernation.schedule", CONFIG_STRING, .check = check_schedule, .open = true,
        .closed_by = "config.hibernation",
        .help = "When it hibernates, as a CronJob's schedule. It is in UTC, unless it starts with "
                "`CRON_TZ=ZONE`.");
    ROW("hibernation.wakeSchedule", CONFIG_STRING, .check = check_schedule, .open = true,
        .closed_by = "config.hibernation",
        .help = "Likewise, when its workloads come back without a request.");
}

static void add_manifests(struct buf *rows)
{
    ROW("manifests", CONFIG_MAP, .check = manifests_check,
        .help = "[Manifests](manifests.md) that are applied in the tenant, by a name of your "
                "choice.");
    ROW("manifests.*.content", CONFIG_STRING, .required = true,
        .help = "Kubernetes objects in YAML or JSON, as for `kubectl apply`.");
    ROW("manifests.*.policy", CONFIG_STRING, .allowed = "Keep Once",
        .help = "`Keep`, the default, puts back what others change. `Once` leaves the objects "
                "alone after they were applied.");
    ROW("manifests.*.namespace", CONFIG_STRING, .check = check_dns_name,
        .help = "For objects that name none. The default is `default`.");
}

const struct config_row *config_schema(void)
{
    AUTO_BUF struct buf rows = {0};

    add_api_server(&rows);
    add_access(&rows);
    add_pods(&rows);
    add_services(&rows);
    add_volumes_and_ingresses(&rows);
    add_limits(&rows);
    add_synced_kinds(&rows);
    add_to_host(&rows);
    add_from_host(&rows);
    add_private_nodes(&rows);
    add_backup(&rows);
    add_hibernation(&rows);
    add_manifests(&rows);
    return config_table(&rows);
}
