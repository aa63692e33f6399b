/* Every key of the settings, one a row. docs/reference/settings.md, the chart's values and
 * the schemas are made of them. */
#include "spec/settings.h"

#include "config/checks.h"
#include "contract/names.h"
#include "contract/synced_kinds.h"
#include "net/url.h"
#include "spec/build_options.h"

#include <string.h>

enum {
    MAX_IMAGE = 512,
    MAX_OWNER = 100,
    MAX_LABEL = 63
};

static bool is_empty(const json_t *value)
{
    return !*js_str(value, "");
}

static const char *check_version(const json_t *value)
{
    struct kube_version version;

    return kube_version_parse(js_str(value, ""), &version) && kube_version_is_supported(version)
               ? NULL
               : KUBE_SUPPORTED ", such as 1.32 or 1.32.3";
}

static const char *check_image(const json_t *value)
{
    const char *image = js_str(value, "");

    return strspn(image, LETTERS) && !image[strspn(image, LETTERS "._-/:@")] &&
                   strlen(image) <= MAX_IMAGE && !strstr(image, "//")
               ? NULL
               : "an image, such as registry.example.com/name:tag";
}

static const char *check_optional_image(const json_t *value)
{
    return is_empty(value) ? NULL : check_image(value);
}

static const char *check_registry(const json_t *value)
{
    return check_optional_image(value) || strchr(js_str(value, ""), '@')
               ? "a registry without a scheme, such as registry.example.com/mirror"
               : NULL;
}

static const char *check_optional_name(const json_t *value)
{
    return is_empty(value) ? NULL : check_dns_name(value);
}

static const char *check_optional_key(const json_t *value)
{
    return is_empty(value) ? NULL : check_key(value);
}

static const char *check_optional_url(const json_t *value)
{
    return is_empty(value) ? NULL : check_server_url(value);
}

static const char *check_optional_domain(const json_t *value)
{
    return is_empty(value) ? NULL : check_router_domain(value);
}

static const char *check_replicas(const json_t *value)
{
    return js_int(value, "") >= 1 && js_int(value, "") <= 9 ? NULL : "from 1 to 9";
}

static const char *check_etcd_url(const json_t *value)
{
    const char *text = js_str(value, "");
    struct url url;

    return url_parse(text, &url) && text_among(url.scheme, "http https") && !*url.path &&
                   !text[strspn(text, LETTERS ".:/[]-")]
               ? NULL
               : "a URL such as https://etcd-0.etcd:2379";
}

static const char *check_prefix(const json_t *value)
{
    return is_empty(value) || names_is_etcd_prefix(js_str(value, ""))
               ? NULL
               : "a path such as /tenants/blue";
}

static const char *check_user(const json_t *value)
{
    return js_int(value, "") >= 0 && js_int(value, "") <= INT32_MAX
               ? NULL
               : "a user's number, or 0 to let the host choose";
}

static bool is_label_text(const char *text)
{
    size_t len = strlen(text);

    return len <= MAX_LABEL && !text[strspn(text, LETTERS "._-")] &&
           (!len || (strchr(LETTERS, text[0]) && strchr(LETTERS, text[len - 1])));
}

static const char *check_label_value(const json_t *value)
{
    return is_label_text(js_str(value, "")) ? NULL : "up to 63 letters, digits and inner . _ -";
}

static const char *check_keys(const json_t *map)
{
    JS_EACH_KEY (key, value, map) {
        const char *slash = strchr(key, '/'), *name = slash ? slash + 1 : key;

        if (!*name || !is_label_text(name) || names_is_reserved(key) ||
            (slash && check_dns_name(json_stringn(key, (size_t)(slash - key)))))
            return scratch_printf(
                "a mapping with keys such as example.com/name, outside " NAMES_DOMAIN
                ", unlike \"%s\"",
                text_one_line(text_cut(key, MAX_LABEL)));
    }
    return NULL;
}

static const char *check_owner(const json_t *value)
{
    const char *text = js_str(value, "");

    return strlen(text) <= MAX_OWNER && text_eq(text, text_one_line(text)) && !strchr(text, ',')
               ? NULL
               : "a line of at most 100 bytes, without a comma";
}

static const char *default_quota(void)
{
    json_t *hard = json_pack("{ss ss ss ss ss}", "requests.cpu", "32", "requests.memory", "128Gi",
                             "requests.storage", "500Gi", "services.loadbalancers", "10",
                             "services.nodeports", "50");

    SYNCED_KINDS_EACH (kind) {
        const struct resource *resource = kind->resource;
        const char *key = text_eq(resource->api_version, "v1")
                              ? resource->plural
                              : settings_count_key(resource->api_version, resource->plural);

        json_object_set(hard, key, js_string(scratch_printf("%d", kind->quota)));
    }
    return js_dump(hard);
}

#define ROW(...) CONFIG_ADD(rows, __VA_ARGS__)

static void add_release_and_lifetime(struct buf *rows)
{
    ROW("kubeVersion", CONFIG_STRING, KUBE_DEFAULT, .check = check_version, .flag = "kube-version",
        .help = "The tenant's Kubernetes, " KUBE_SUPPORTED
                ". A minor version alone means [a fixed patch](compatibility.md#versions). The "
                "chart has no default.");
    ROW("image", CONFIG_STRING, SUBLET_IMAGE, .check = check_image, .flag = "image",
        .help = "sublet's image. A tenant keeps it until you change it. The default is that of the "
                "build.");
    ROW("apiServerImage", CONFIG_STRING, "", .check = check_optional_image,
        .flag = "apiserver-image",
        .help = "The API server's image. If its tag is a version, that is the tenant's version. "
                "The default is `registry.k8s.io/kube-apiserver:vVERSION`.");
    ROW("schedulerImage", CONFIG_STRING, "", .check = check_optional_image,
        .help = "The image for `config.scheduler.enabled`. The default is the `kube-scheduler` "
                "beside a tagged `kube-apiserver` image, or else the official one.");
    ROW("helperImage", CONFIG_STRING, "", .check = check_optional_image,
        .help = "Any image with a shell for [the helper](sync.md#host-names-and-the-helper), or "
                "`none`. "
                "The default is sublet's own image, unless that needs pull secrets or one "
                "architecture.");
    ROW("registry", CONFIG_STRING, "", .check = check_registry, .flag = "registry",
        .help = "Replaces the registry in each of these images, as in "
                "`mirror.example.com/k8s`. The workloads' images do not change.");
    ROW("imagePullSecrets", CONFIG_LIST, "[]",
        .help = "Names of Secrets in the host namespace, for the tenant's pod.");
    ROW("imagePullSecrets[]", CONFIG_STRING, .check = check_dns_name);
    ROW("paused", CONFIG_BOOL, "false", .open = true,
        .help = "Whether the tenant is [paused](../how-to/pause.md).");
    ROW("sleepAfter", CONFIG_DURATION, "10m", .flag = "sleep-after", .open = true,
        .help = "The idle time before the tenant [sleeps](sleep.md). `0` means never.");
    ROW("ttl", CONFIG_DURATION, "'0'", .flag = "ttl", .open = true, .closed_by = "ttl",
        .help = "The age at which the tenant is deleted. `0` means never. A [manager](manager.md) "
                "does the deleting, so `create` and `upgrade` refuse to set this while none runs, "
                "unless you pass `--force`. The chart can only warn.");
    ROW("deletionPolicy", CONFIG_STRING, "Delete", "Delete Retain", .flag = "deletion-policy",
        .open = true,
        .help = "With `Retain`, deleting the tenant [keeps its state and "
                "data](../how-to/delete.md#keep-the-data).");
    ROW("logLevel", CONFIG_STRING, "info", "debug info warn error", .open = true,
        .help = "The least severe messages that are logged.");
    ROW("logFormat", CONFIG_STRING, "text", "text json", .open = true,
        .help = "The format of the log.");
}

static void add_description(struct buf *rows)
{
    ROW("owner", CONFIG_STRING, "", .check = check_owner, .flag = "owner", .open = true,
        .closed_by = "owner",
        .help =
            "Whom to ask about the tenant. It grants nothing. For a VirtualCluster, the default "
            "is its namespace.");
    ROW("labels", CONFIG_MAP, "{}", .check = check_keys, .open = true,
        .help = "The labels by which `list` and `upgrade` [select](tenants.md#selectors) the "
                "tenant. The flag `--labels` changes single ones.");
    ROW("labels.*", CONFIG_STRING, .check = check_label_value);
}

static void add_state(struct buf *rows)
{
    ROW("storage.className", CONFIG_STRING, "", .check = check_optional_name,
        .flag = "storage-class", .open = true, .closed_by = "config.isolation.storageClasses",
        .help = "The class of the tenant's own volume. It cannot change later. By default the host "
                "chooses.");
    ROW("storage.size", CONFIG_QUANTITY, "2Gi", .flag = "storage-size", .open = true,
        .help = "The size of the tenant's own volume. It can grow, if the class allows.");
    ROW("replicas", CONFIG_INT, "1", .check = check_replicas,
        .help = "The number of [replicas](../how-to/run-replicas.md), up to 9. More than one needs "
                "etcd.");
    ROW("etcd.servers", CONFIG_LIST, "[]",
        .help = "The URLs of an etcd that holds the state, in place of the built-in store.");
    ROW("etcd.servers[]", CONFIG_STRING, .check = check_etcd_url);
    ROW("etcd.secretName", CONFIG_STRING, "", .check = check_optional_name,
        .help =
            "A Secret in the host namespace with `ca.crt`, `tls.crt` and `tls.key` for that etcd.");
    ROW("etcd.prefix", CONFIG_STRING, "", .check = check_prefix,
        .help = "The start of the tenant's keys in etcd. The default is "
                "`/sublet/HOST-NAMESPACE/NAME`.");
}

static void add_pod(struct buf *rows)
{
    ROW("pod.resources.requests", CONFIG_MAP, "{cpu: 50m, memory: 256Mi}",
        .open_keys = "cpu memory", .help = "Requests for sublet and the API server together.");
    ROW("pod.resources.requests.*", CONFIG_QUANTITY);
    ROW("pod.resources.limits", CONFIG_MAP, "{cpu: '2', memory: 2Gi}", .open_keys = "cpu memory",
        .help = "Limits for sublet and the API server together.");
    ROW("pod.resources.limits.*", CONFIG_QUANTITY);
    ROW("pod.requestsAsleep.cpu", CONFIG_QUANTITY, "5m",
        .help = "The pod's request for CPU [while it sleeps](sleep.md#requests-while-asleep).");
    ROW("pod.requestsAsleep.memory", CONFIG_QUANTITY, "16Mi", .help = "Likewise for memory.");
    ROW("pod.nodeSelector", CONFIG_MAP, "{}", .open = true,
        .closed_by = "pod.nodeSelector config.pods.nodeSelector",
        .help = "The pod's node selector.");
    ROW("pod.nodeSelector.*", CONFIG_STRING, .check = check_label_value);
    ROW("pod.tolerations", CONFIG_LIST, "[]", .help = "The pod's tolerations.");
    ROW("pod.tolerations[].key", CONFIG_STRING, .help = "A toleration's `key`.");
    ROW("pod.tolerations[].operator", CONFIG_STRING, .allowed = "Equal Exists",
        .help = "A toleration's `operator`.");
    ROW("pod.tolerations[].value", CONFIG_STRING, .check = check_label_value,
        .help = "A toleration's `value`.");
    ROW("pod.tolerations[].effect", CONFIG_STRING,
        .allowed = "NoSchedule PreferNoSchedule NoExecute", .help = "A toleration's `effect`.");
    ROW("pod.tolerations[].tolerationSeconds", CONFIG_INT,
        .help = "A toleration's `tolerationSeconds`.");
    ROW("pod.priorityClassName", CONFIG_STRING, "", .check = check_optional_name,
        .help = "The pod's PriorityClass. A new tenant of `create` or of the manager [gets "
                "one](tenants.md#priority).");
    ROW("pod.annotations", CONFIG_MAP, "{}", .check = check_keys, .help = "The pod's annotations.");
    ROW("pod.annotations.*", CONFIG_STRING);
    ROW("pod.labels", CONFIG_MAP, "{}", .check = check_keys, .help = "The pod's labels.");
    ROW("pod.labels.*", CONFIG_STRING, .check = check_label_value);
    ROW("pod.user", CONFIG_INT, "65532", .check = check_user,
        .help = "The pod's user and group. `0` lets the host choose them, and is the default on "
                "OpenShift.");
}

static void add_access(struct buf *rows)
{
    ROW("expose.url", CONFIG_STRING, "", .check = check_optional_url, .open = true,
        .help = "The server's address in kubeconfigs. Its host name goes in the certificate. The "
                "default is the address of the Ingress, or else of the TLSRoute, or else of the "
                "router.");
    ROW("expose.names", CONFIG_LIST, "[]", .open = true,
        .help = "Further DNS names and IP addresses for the certificate.");
    ROW("expose.names[]", CONFIG_STRING, .check = check_certificate_name);
    ROW("expose.service.type", CONFIG_STRING, "ClusterIP", "ClusterIP NodePort LoadBalancer",
        .flag = "expose", .open = true, .help = "The type of the tenant's Service.");
    ROW("expose.service.nodePort", CONFIG_INT, "0", .check = check_port, .open = true,
        .help = "The Service's node port. `0` lets the host choose it.");
    ROW("expose.service.annotations", CONFIG_MAP, "{}", .check = check_keys,
        .help = "The Service's annotations.");
    ROW("expose.service.annotations.*", CONFIG_STRING);
    ROW("expose.ingress.host", CONFIG_STRING, "", .check = check_optional_name,
        .help = "Makes an Ingress with this name. The controller must pass TLS through.");
    ROW("expose.ingress.className", CONFIG_STRING, "", .check = check_optional_name, .open = true,
        .closed_by = "config.isolation.ingressClasses config.sync.ingresses",
        .help = "The Ingress's class.");
    ROW("expose.ingress.annotations", CONFIG_MAP, "{}", .check = check_keys,
        .help = "Further annotations for the Ingress.");
    ROW("expose.ingress.annotations.*", CONFIG_STRING);
    ROW("expose.tlsRoute.host", CONFIG_STRING, "", .check = check_optional_name,
        .help = "Makes a TLSRoute with this name. The host needs Gateway API 1.5 or later.");
    ROW("expose.tlsRoute.gateway", CONFIG_STRING, "", .check = check_optional_key,
        .help = "The route's Gateway, as `NAMESPACE/NAME`. It needs a listener that passes TLS "
                "through.");
    ROW("expose.tlsRoute.sectionName", CONFIG_STRING, "", .check = check_optional_name,
        .open = true, .closed_by = "expose.tlsRoute.sectionName",
        .help = "That listener's name. By default the route attaches to each one that fits.");
    ROW("expose.router.domain", CONFIG_STRING, "", .check = check_optional_domain,
        .flag = "router-domain", .open = true, .closed_by = "expose.router.domain",
        .help = "Lets the [router](router.md) of this domain serve the API, under the name "
                "`HOST-NAMESPACE.DOMAIN`.");
    ROW("expose.router.port", CONFIG_INT, "443", .check = check_port, .open = true,
        .closed_by = "expose.router.domain",
        .help = "The port at which clients reach that router.");
    ROW("publish.secrets", CONFIG_LIST, "[]",
        .help = "Further [published kubeconfigs](tenants.md#published-kubeconfigs).");
    ROW("publish.secrets[].name", CONFIG_STRING, .check = check_dns_name, .required = true,
        .help = "The Secret's name.");
    ROW("publish.secrets[].namespace", CONFIG_STRING, .check = check_dns_name,
        .help = "Its namespace. The default is the tenant's host namespace.");
    ROW("publish.secrets[].format", CONFIG_STRING, .allowed = "kubeconfig flux argocd",
        .help = "The layout of its keys. The default is `kubeconfig`.");
    ROW("publish.secrets[].certificate", CONFIG_BOOL,
        .help = "Keeps the administrator's certificate in a `kubeconfig`, though OIDC is set.");
    ROW("publish.secrets[].labels", CONFIG_MAP, .check = check_keys, .help = "Its labels.");
    ROW("publish.secrets[].labels.*", CONFIG_STRING, .check = check_label_value);
}

static void add_limits(struct buf *rows)
{
    ROW("clusterRole.enabled", CONFIG_BOOL, "true", .open = true, .closed_by = "clusterRole",
        .help = "Lets sublet [read the host's classes, Nodes and kubelet "
                "metrics](tenants.md#the-cluster-role), to show them in the tenant. `create` goes "
                "on without them if you may not grant that. The chart then needs `false`.");
    ROW("quota.enabled", CONFIG_BOOL, "true",
        .help = "Gives the host namespace a ResourceQuota. The quota also counts the tenant's own "
                "pod, its DNS pod, its claim and two Services.");
    ROW("quota.hard", CONFIG_MAP, default_quota(),
        .help = "The limits of the quota. Each kind in `config.toHost.customResources` also gets a "
                "count of 1,000, unless it is named here.");
    ROW("quota.hard.*", CONFIG_QUANTITY);
    ROW("limitRange.enabled", CONFIG_BOOL, "true",
        .help = "Gives the host namespace a LimitRange for containers.");
    ROW("limitRange.defaultRequest", CONFIG_MAP, "{cpu: 10m, memory: 16Mi}",
        .help = "The requests of a container that names none.");
    ROW("limitRange.defaultRequest.*", CONFIG_QUANTITY);
    ROW("limitRange.default", CONFIG_MAP, "{}",
        .help = "The limits of a container that names none.");
    ROW("limitRange.default.*", CONFIG_QUANTITY);
    ROW("limitRange.max", CONFIG_MAP, "{}",
        .help = "The largest limits that a container may have.");
    ROW("limitRange.max.*", CONFIG_QUANTITY);
    ROW("networkPolicy.enabled", CONFIG_BOOL, "true",
        .help = "Other pods reach only the API port of the tenant's pod, and the workloads are "
                "[fenced](kinds.md#network-policies).");
    ROW("networkPolicy.monitoringNamespace", CONFIG_STRING, "", .check = check_optional_name,
        .help = "The host namespace whose pods may read the tenant's [metrics](metrics.md).");
}

/* `settings_config` fills these in from keys of the settings, and the pod fixes the port. */
static bool is_derived(const char *path)
{
    return text_starts(path, "expose.") || text_starts(path, "publish.") ||
           text_eq(path, "dns.port");
}

static void add_config(struct buf *rows)
{
    ROW("config", CONFIG_OBJECT, "{}",
        .help = "The tenant's [configuration](configuration.md), except for `expose`, `publish` "
                "and `dns.port`. The flag `--hostnames` sets `config.isolation.hostnames`.");
    for (const struct config_row *row = config_schema(); row->path; row++) {
        struct config_row inner = *row;

        inner.path = scratch_printf("config.%s", row->path);
        inner.preset = NULL;
        if (!is_derived(row->path))
            buf_add(rows, &inner, sizeof inner);
    }
}

const struct config_row *settings_schema(void)
{
    AUTO_BUF struct buf rows = {0};

    add_release_and_lifetime(&rows);
    add_description(&rows);
    add_state(&rows);
    add_pod(&rows);
    add_access(&rows);
    add_limits(&rows);
    add_config(&rows);
    return config_table(&rows);
}

bool settings_row_opens(const struct config_row *row, const char *path)
{
    const char *keys = row->open_keys;

    for (const char *key; keys && (key = text_next(&keys, ' '));)
        if (text_eq(path, scratch_printf("%s.%s", row->path, key)))
            return true;
    return row->open && text_eq(path, row->path);
}
