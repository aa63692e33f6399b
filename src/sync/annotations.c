#include "sync/annotations.h"

#include "sync/mounted.h"

#include <string.h>

#define NGINX "nginx.ingress.kubernetes.io/"
#define ALB "alb.ingress.kubernetes.io/"
#define NLB "service.beta.kubernetes.io/aws-load-balancer-"

/* Each of these can end a value in nginx's configuration and start a directive. */
#define NGINX_SYNTAX "\r\n;{}\"'`#\\"

enum {
    MAX_EVENTS = 20
};

enum meaning {
    PLAIN,
    SECRET,    /* NAME or NAMESPACE/NAME */
    NAME,      /* of another object in the same namespace */
    ISSUER,    /* likewise, unless a sibling key says that it is cluster-wide */
    HOSTNAMES, /* separated by commas */
    POWERFUL,  /* runs configuration, or reaches what is not the tenant's: no wildcard lists it */
};

/* The first row that matches decides. A `*` at either end of a name stands for any text. */
static const struct rule {
    const char *preset, *prefix, *names;
    enum meaning meaning;
} rules[] = {
    {NULL, "", "*-snippet *-snippets", POWERFUL},
    {"", "service.kubernetes.io/", "topology-mode topology-aware-hints"},

    {"cert-manager", "cert-manager.io/", "issuer", ISSUER},
    {"cert-manager", "cert-manager.io/", "common-name alt-names", HOSTNAMES},
    {"cert-manager", "cert-manager.io/",
     "cluster-issuer issuer-kind issuer-group duration renew-before renew-before-percentage usages "
     "revision-history-limit private-key-* subject-*"},
    {"cert-manager", "kubernetes.io/", "tls-acme"},
    {NULL, "cert-manager.io/", "secret-template inject-*", POWERFUL},
    {NULL, "acme.cert-manager.io/", "*", POWERFUL},

    {"external-dns", "external-dns.alpha.kubernetes.io/", "hostname internal-hostname", HOSTNAMES},
    {"external-dns", "external-dns.alpha.kubernetes.io/",
     "ttl alias access endpoints-type ingress-hostname-source set-identifier cloudflare-proxied "
     "aws-weight aws-region aws-failover aws-geolocation-* aws-multi-value-answer"},
    {NULL, "external-dns.alpha.kubernetes.io/", "target", POWERFUL},

    {"nginx", NGINX, "auth-secret auth-tls-secret proxy-ssl-secret", SECRET},
    {"nginx", NGINX, "default-backend", NAME},
    {"nginx", NGINX, "server-alias", HOSTNAMES},
    {"nginx", NGINX,
     "affinity affinity-* app-root auth-type auth-secret-type auth-realm auth-tls-verify-* "
     "auth-tls-pass-certificate-to-upstream backend-protocol canary canary-* "
     "client-body-buffer-size cors-* custom-http-errors enable-cors force-ssl-redirect "
     "from-to-www-redirect limit-* load-balance permanent-redirect permanent-redirect-code "
     "temporal-redirect temporal-redirect-code preserve-trailing-slash proxy-body-size "
     "proxy-buffer* proxy-connect-timeout proxy-cookie-* proxy-http-version proxy-next-upstream* "
     "proxy-read-timeout proxy-redirect-* proxy-request-buffering proxy-send-timeout proxy-ssl-* "
     "rewrite-target satisfy service-upstream session-cookie-* ssl-ciphers ssl-passthrough "
     "ssl-prefer-server-ciphers ssl-redirect upstream-hash-by* upstream-vhost use-regex "
     "allowlist-source-range whitelist-source-range denylist-source-range x-forwarded-prefix"},
    {NULL, NGINX,
     "auth-url auth-signin* auth-proxy-set-headers auth-tls-match-cn custom-headers "
     "fastcgi-params-configmap mirror-*",
     POWERFUL},

    {"aws", NLB,
     "type internal scheme nlb-target-type ip-address-type backend-protocol proxy-protocol "
     "ssl-cert ssl-ports ssl-negotiation-policy alpn-policy healthcheck-* connection-* "
     "cross-zone-load-balancing-enabled target-group-attributes"},
    {"aws", ALB,
     "scheme target-type ip-address-type listen-ports ssl-redirect ssl-policy certificate-arn "
     "backend-protocol backend-protocol-version healthcheck-* healthy-threshold-count "
     "unhealthy-threshold-count success-codes inbound-cidrs target-group-attributes"},
    {NULL, NLB, "name subnets eip-allocations *security-groups access-log-* attributes", POWERFUL},
    {NULL, ALB,
     "actions.* conditions.* auth-* group.* load-balancer-* security-groups subnets waf*",
     POWERFUL},
};

/* What clients and the tenant's own control plane write for themselves. */
static const char BOOKKEEPING[] =
    "kubectl.kubernetes.io/* meta.helm.sh/* helm.sh/* argocd.argoproj.io/* kapp.k14s.io/* "
    "kustomize.toolkit.fluxcd.io/* config.kubernetes.io/* config.k8s.io/* app.kubernetes.io/* "
    "batch.kubernetes.io/* controller.kubernetes.io/* deployment.kubernetes.io/* "
    "endpoints.kubernetes.io/* pv.kubernetes.io/* volume.kubernetes.io/* "
    "volume.beta.kubernetes.io/* container.apparmor.security.beta.kubernetes.io/* "
    "kubernetes.io/change-cause kubernetes.io/description kubernetes.io/limit-ranger "
    "kubernetes.io/ingress.class";

static bool matches(const char *text, const char *pattern)
{
    if (text_ends(pattern, "*"))
        return strncmp(text, pattern, strlen(pattern) - 1) == 0;
    return *pattern == '*' ? text_ends(text, pattern + 1) : text_eq(text, pattern);
}

static bool matches_any(const char *text, const char *patterns)
{
    for (const char *pattern; (pattern = text_next(&patterns, ' '));)
        if (matches(text, pattern))
            return true;
    return false;
}

static const struct rule *find_rule(const char *key)
{
    static const struct rule unknown = {0};
    SCRATCH;

    for (const struct rule *rule = rules; rule < rules + COUNT(rules); rule++)
        if (text_starts(key, rule->prefix) && matches_any(key + strlen(rule->prefix), rule->names))
            return rule;
    return &unknown;
}

static bool is_permitted(const struct syncer *syncer, const char *key, const struct rule *rule)
{
    if (rule->preset && (!*rule->preset ||
                         js_find(js_get(syncer->config, "annotations.presets"), "", rule->preset)))
        return true;
    JS_EACH (pattern, js_get(syncer->config, "annotations.allow"))
        if (rule->meaning == POWERFUL ? js_is(pattern, "", key) : matches(key, js_str(pattern, "")))
            return true;
    return false;
}

bool annotations_allow_hostname(const struct syncer *syncer, const char *hostname)
{
    /* Anything else could hide a second name, or a pattern, in front of a permitted ending. */
    bool plain = !hostname[strspn(hostname, "abcdefghijklmnopqrstuvwxyz0123456789-_.*")];

    JS_EACH (pattern, js_get(syncer->config, "isolation.hostnames"))
        if (js_is(pattern, "", "*") || (plain && matches(hostname, js_str(pattern, ""))))
            return true;
    return false;
}

static const char *secret_key(const json_t *object, const char *value)
{
    return strchr(value, '/') ? value : key_join(obj_namespace(object), value);
}

/* NULL, with the reason in `why`, for a value that cannot go to the host. */
static const char *translate(const struct syncer *syncer, const json_t *original, const char *key,
                             enum meaning meaning, const char **why)
{
    const char *value = obj_annotation(original, key), *rest = text_replace(value, " ", ",");
    const char *issuer_kind = obj_annotation(original, "cert-manager.io/issuer-kind");

    if (meaning == SECRET)
        return syncer_host_key(syncer, secret_key(original, value));
    if (meaning == NAME || (meaning == ISSUER && !text_eq(issuer_kind, "ClusterIssuer")))
        return names_host(syncer->name, obj_namespace(original), value);
    if (meaning != POWERFUL && text_starts(key, NGINX) && strpbrk(value, NGINX_SYNTAX)) {
        *why = "its value has a line break or one of ;{}\"'`#\\";
        return NULL;
    }
    for (const char *hostname; meaning == HOSTNAMES && (hostname = text_next(&rest, ','));)
        if (!annotations_allow_hostname(syncer, hostname)) {
            *why = scratch_printf("%s is not in isolation.hostnames", text_cut(hostname, 253));
            return NULL;
        }
    return value;
}

static bool might_be_obeyed(const char *key)
{
    const char *slash = strchr(key, '/');

    return slash && memchr(key, '.', (size_t)(slash - key)) && !matches_any(key, BOOKKEEPING);
}

static const char *why_not_permitted(const struct rule *rule)
{
    if (rule->preset)
        return scratch_printf("annotations.presets lacks %s", rule->preset);
    return rule->meaning == POWERFUL ? "it could reach beyond this cluster"
                                     : "it is not in annotations.allow";
}

void annotations_to_host(struct plan *plan, const struct syncer *syncer, json_t *copy,
                         const json_t *original)
{
    int events = 0;

    JS_EACH (item, js_keys(js_get(original, "metadata.annotations"))) {
        const char *key = js_str(item, ""), *value = NULL;
        const struct rule *rule = find_rule(key);
        const char *why = why_not_permitted(rule);

        if (names_is_reserved(key) || !obj_annotation(original, key))
            continue;
        if (is_permitted(syncer, key, rule))
            value = translate(syncer, original, key, rule->meaning, &why);
        if (value)
            obj_set_annotation(copy, key, value);
        else if (plan && might_be_obeyed(key) && events++ < MAX_EVENTS)
            plan_warn(plan, original, "AnnotationDropped",
                      "metadata.annotations[%s] is not passed to the host: %s", key, why);
    }
}

void annotations_index_references(const json_t *object, json_t *values)
{
    JS_EACH_KEY (key, value, js_get(object, "metadata.annotations"))
        if (find_rule(key)->meaning == SECRET)
            json_array_append(values, js_string(mounted_reference(
                                          "Secret", secret_key(object, js_str(value, "")))));
}
