/* Every key of the settings, one a line. docs/reference/settings.md describes them. */
#include "spec/settings.h"

#include "base/clock.h"
#include "contract/names.h"
#include "net/address.h"
#include "net/url.h"
#include "spec/build_options.h"

#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    MAX_IMAGE = 512,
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
    return is_empty(value) ? NULL : config_check_dns_name(value);
}

static const char *check_certificate_name(const json_t *value)
{
    const char *name = js_str(value, "");

    return address_from_ip(&(struct address){0}, name, 0) ||
                   !config_check_dns_name(js_string(name + (text_starts(name, "*.") ? 2 : 0)))
               ? NULL
               : "a DNS name in lower case, or an IP address";
}

static const char *check_url(const json_t *value)
{
    struct url url;

    return is_empty(value) || (url_parse(js_str(value, ""), &url) && text_eq(url.scheme, "https") &&
                               !*url.path && !check_certificate_name(js_string(url.host)))
               ? NULL
               : "https://HOST or https://HOST:PORT";
}

static const char *check_port(const json_t *value)
{
    return js_int(value, "") >= 0 && js_int(value, "") <= UINT16_MAX ? NULL : "a port, or 0";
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
            (slash && config_check_dns_name(json_stringn(key, (size_t)(slash - key)))))
            return scratch_printf(
                "a mapping with keys such as example.com/name, outside " NAMES_DOMAIN
                ", unlike \"%s\"",
                text_one_line(text_cut(key, MAX_LABEL)));
    }
    return NULL;
}

// clang-format off
static const struct config_row own_rows[] = {
    {"kubeVersion", CONFIG_STRING, KUBE_NEWEST, .check = check_version},
    {"image", CONFIG_STRING, SUBLET_IMAGE, .check = check_image},
    {"apiServerImage", CONFIG_STRING, "", .check = check_optional_image},
    {"helperImage", CONFIG_STRING, "", .check = check_optional_image},
    {"registry", CONFIG_STRING, "", .check = check_registry},
    {"imagePullSecrets", CONFIG_LIST, "[]"},
    {"imagePullSecrets[]", CONFIG_STRING, .check = config_check_dns_name},
    {"paused", CONFIG_BOOL, "false"},
    {"sleepAfter", CONFIG_DURATION, "10m"},
    {"ttl", CONFIG_DURATION, "'0'"},
    {"deletionPolicy", CONFIG_STRING, "Delete", "Delete Retain"},
    {"logLevel", CONFIG_STRING, "info", "debug info warn error"},
    {"logFormat", CONFIG_STRING, "text", "text json"},
    {"storage.className", CONFIG_STRING, "", .check = check_optional_name},
    {"storage.size", CONFIG_QUANTITY, "2Gi"},
    {"replicas", CONFIG_INT, "1", .check = check_replicas},
    {"etcd.servers", CONFIG_LIST, "[]"},
    {"etcd.servers[]", CONFIG_STRING, .check = check_etcd_url},
    {"etcd.secretName", CONFIG_STRING, "", .check = check_optional_name},
    {"etcd.prefix", CONFIG_STRING, "", .check = check_prefix},
    {"pod.resources.requests", CONFIG_MAP, "{cpu: 50m, memory: 256Mi}"},
    {"pod.resources.requests.*", CONFIG_QUANTITY},
    {"pod.resources.limits", CONFIG_MAP, "{cpu: '2', memory: 2Gi}"},
    {"pod.resources.limits.*", CONFIG_QUANTITY},
    {"pod.nodeSelector", CONFIG_MAP, "{}"},
    {"pod.nodeSelector.*", CONFIG_STRING, .check = check_label_value},
    {"pod.tolerations", CONFIG_LIST, "[]"},
    {"pod.tolerations[].key", CONFIG_STRING},
    {"pod.tolerations[].operator", CONFIG_STRING, .allowed = "Equal Exists"},
    {"pod.tolerations[].value", CONFIG_STRING, .check = check_label_value},
    {"pod.tolerations[].effect", CONFIG_STRING, .allowed = "NoSchedule PreferNoSchedule NoExecute"},
    {"pod.tolerations[].tolerationSeconds", CONFIG_INT},
    {"pod.priorityClassName", CONFIG_STRING, "", .check = check_optional_name},
    {"pod.annotations", CONFIG_MAP, "{}", .check = check_keys},
    {"pod.annotations.*", CONFIG_STRING},
    {"pod.labels", CONFIG_MAP, "{}", .check = check_keys},
    {"pod.labels.*", CONFIG_STRING, .check = check_label_value},
    {"pod.user", CONFIG_INT, "65532", .check = check_user},
    {"expose.url", CONFIG_STRING, "", .check = check_url},
    {"expose.names", CONFIG_LIST, "[]"},
    {"expose.names[]", CONFIG_STRING, .check = check_certificate_name},
    {"expose.service.type", CONFIG_STRING, "ClusterIP", "ClusterIP NodePort LoadBalancer"},
    {"expose.service.nodePort", CONFIG_INT, "0", .check = check_port},
    {"expose.service.annotations", CONFIG_MAP, "{}", .check = check_keys},
    {"expose.service.annotations.*", CONFIG_STRING},
    {"expose.ingress.host", CONFIG_STRING, "", .check = check_optional_name},
    {"expose.ingress.className", CONFIG_STRING, "", .check = check_optional_name},
    {"expose.ingress.annotations", CONFIG_MAP, "{}", .check = check_keys},
    {"expose.ingress.annotations.*", CONFIG_STRING},
    {"publish.secrets", CONFIG_LIST, "[]"},
    {"publish.secrets[].name", CONFIG_STRING, .check = config_check_dns_name, .required = true},
    {"publish.secrets[].namespace", CONFIG_STRING, .check = config_check_dns_name},
    {"publish.secrets[].format", CONFIG_STRING, .allowed = "kubeconfig flux argocd"},
    {"publish.secrets[].labels", CONFIG_MAP, .check = check_keys},
    {"publish.secrets[].labels.*", CONFIG_STRING, .check = check_label_value},
    {"quota.enabled", CONFIG_BOOL, "true"},
    {"quota.hard", CONFIG_MAP, "{pods: '250', requests.cpu: '32', requests.memory: 128Gi, requests.storage: 500Gi, persistentvolumeclaims: '100', services: '250', services.loadbalancers: '10', services.nodeports: '50', configmaps: '2000', secrets: '2000', count/endpointslices.discovery.k8s.io: '2000', count/ingresses.networking.k8s.io: '500', count/networkpolicies.networking.k8s.io: '1000', count/poddisruptionbudgets.policy: '500', count/volumesnapshots.snapshot.storage.k8s.io: '1000'}"},
    {"quota.hard.*", CONFIG_QUANTITY},
    {"limitRange.enabled", CONFIG_BOOL, "true"},
    {"limitRange.defaultRequest", CONFIG_MAP, "{cpu: 10m, memory: 16Mi}"},
    {"limitRange.defaultRequest.*", CONFIG_QUANTITY},
    {"limitRange.default", CONFIG_MAP, "{}"},
    {"limitRange.default.*", CONFIG_QUANTITY},
    {"limitRange.max", CONFIG_MAP, "{}"},
    {"limitRange.max.*", CONFIG_QUANTITY},
    {"networkPolicy.enabled", CONFIG_BOOL, "true"},
    {"networkPolicy.monitoringNamespace", CONFIG_STRING, "", .check = check_optional_name},
    {"config", CONFIG_OBJECT, "{}"},
};
// clang-format on

/* `settings_config` fills these in from keys of the settings, and the pod fixes the port. */
static bool is_derived(const char *path)
{
    return text_starts(path, "expose.") || text_starts(path, "publish.") ||
           text_eq(path, "dns.port");
}

const struct config_row *settings_schema(void)
{
    size_t count = COUNT(own_rows), room = count + 1;

    for (const struct config_row *row = config_schema; row->path; row++)
        room++;

    struct config_row *rows = scratch_alloc(room * sizeof *rows);
    memcpy(rows, own_rows, sizeof own_rows);
    for (const struct config_row *row = config_schema; row->path; row++) {
        if (is_derived(row->path))
            continue;
        rows[count] = *row;
        rows[count].path = scratch_printf("config.%s", row->path);
        rows[count++].preset = NULL;
    }
    return rows;
}
